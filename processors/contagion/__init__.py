"""Contagion: decides who catches what from whom."""
