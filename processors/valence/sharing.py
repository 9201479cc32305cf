"""How good or bad a piece of shared knowledge says that something is."""

#: From this lean a text is clearly a caution or an opportunity, and has at least this much of it.
_CLEAR = 0.6


def valence_of_shared(text: str) -> float:
    """From -1 to 1. It also reads a warning in which nothing has gone wrong: "never buy there"."""
    if not text:
        return 0.0
    # These load the lexicon.
    from daimon.processors.valence.score import valence_of
    from daimon.processors.valence.stance import stance_of

    score = valence_of(text)
    stance = stance_of(text, score)
    if abs(stance) < _CLEAR:
        return score / 128
    return max(_CLEAR * stance, score / 128, key=abs) if stance * score > 0 else _CLEAR * stance
