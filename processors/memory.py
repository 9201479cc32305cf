raise ImportError("`band` and `valence_of` have moved: use `from daimon import band, valence_of`")
