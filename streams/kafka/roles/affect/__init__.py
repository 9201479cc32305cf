"""The role `affect`: from the input topics to advice and the log. Start at `pipeline`."""
