"""Turns a table of closed trades or fills into `strategy.outcome` events."""
