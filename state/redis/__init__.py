"""A fleet's checkpoints, views and leases in Redis."""
