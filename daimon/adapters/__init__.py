"""Daimon inside other frameworks. Each public module needs the extra of its own name."""
