"""Appraisal: turns events into emotions, by rules."""
