"""Tool calls: which will fail, and which runs are stuck."""
