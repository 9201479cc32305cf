"""Merging duplicates and forming insights. Importing any of these modules loads numpy."""
