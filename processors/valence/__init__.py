"""How good or bad a text sounds. `score.valence_of` is the way in."""
