"""Daimon over HTTP. Only `app` needs the `server` extra."""
