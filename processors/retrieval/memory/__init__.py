"""Emotion-weighted memory. `library.Library` is the way in."""
