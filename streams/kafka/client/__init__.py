"""The clients' side of the topics."""
