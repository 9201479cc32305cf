"""Retrieval: keeps memories and associations, and replies to every request."""
