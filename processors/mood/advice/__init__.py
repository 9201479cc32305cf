"""Advice, derived from mood and holdings: position size, attention and effort."""
