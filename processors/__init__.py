"""The rules: deterministic folds over events, with no I/O and no clock."""
