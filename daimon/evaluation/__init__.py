"""Replays prices or trades through the engine, and weighs its advice against simple rules."""
