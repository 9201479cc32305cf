"""The steps of a recall, which `recall.py` runs in order. Importing any of them loads numpy."""
