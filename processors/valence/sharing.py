"""How good or bad a piece of shared knowledge says that something is."""

#: A stance this strong is clear, and the result is then at least this share of the stance.
_CLEAR = 0.6


def valence_of_shared(text: str) -> float:
    """Return -1 to 1. Advice such as "never buy there" is negative though nothing went wrong."""
    if not text:
        return 0.0
    # Imported late, so that a process that scores no text does not load the vocabulary.
    from daimon.processors.valence.score import valence_of
    from daimon.processors.valence.stance import stance_of

    score = valence_of(text)
    stance = stance_of(text, score)
    if abs(stance) < _CLEAR:
        return score / 128
    return max(_CLEAR * stance, score / 128, key=abs) if stance * score > 0 else _CLEAR * stance
