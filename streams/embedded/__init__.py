"""The stages in one process, with no server."""
