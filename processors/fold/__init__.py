"""What every stage is built from: the fold itself, its state, and recognising repeats."""
