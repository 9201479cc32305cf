"""The embedding model, its download, and a cache of its vectors."""
