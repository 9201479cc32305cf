"""The journal as bytes, as one sequence, and as a file."""
