"""Replays a price history through the engine, and weighs its advice against simple rules."""
