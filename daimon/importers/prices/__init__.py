"""Turns a table of bars, ticks or snapshots into `market.price` events."""
