"""Memories as stored, and the per-golem search index that is derived from them."""
