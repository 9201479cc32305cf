"""Mood: folds own and caught feeling into mood, and derives advice."""
