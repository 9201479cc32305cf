"""Finds the table in a user's file, and parses its columns of numbers, times, symbols and sides."""
