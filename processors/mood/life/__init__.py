"""A golem's life history, from which its testament and its episodic memories are made."""
