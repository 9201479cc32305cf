"""From mood and holdings to what users act on: risk and effort."""
