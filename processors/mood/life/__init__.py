"""A golem's life so far, for its testament and for episodes to remember."""
