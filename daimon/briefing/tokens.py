"""The most tokens that a text can take, told without a tokenizer.

Characters divided by four is right for English on average, and several times too low for digits,
emoji or base64. So this gives a bound, from three facts of byte-pair tokenizers such as GPT's:

- A token is at least one byte.
- A common word, with the space before it, is one token.
- Merging goes on while it can, so two bytes that make a token are never both left on their own.

`pieces.txt` has the words and pairs for which that holds in each tokenizer that
`tests/briefing/pieces.py` names. That script makes the file.
"""

import re
from functools import cache
from importlib.resources import files

# What follows must not be able to join the word, as an accent or "'s" does in some tokenizers.
_WORD = re.compile(r" [A-Za-z]++(?![^\x00-\x7f]|')")
#: How the file shows a space.
SPACE = "_"


@cache
def _pieces() -> frozenset[str]:
    listed = files("daimon.briefing").joinpath("pieces.txt").read_text(encoding="ascii")
    return frozenset(piece.replace(SPACE, " ") for piece in listed.split())


def most_tokens(text: str) -> int:
    """The bound for lines joined by newlines is the sum of theirs, and one for each newline."""
    pieces = _pieces()
    count = 0
    start = 0
    for word in _WORD.finditer(text):
        if word[0] in pieces:
            count += _by_pairs(text[start : word.start()], pieces) + 1
            start = word.end()
    return count + _by_pairs(text[start:], pieces)


def _by_pairs(text: str, pieces: frozenset[str]) -> int:
    """A token cannot start at both bytes of a known pair and at the byte after it too."""
    count = len(text.encode(errors="surrogatepass"))
    at = 0
    while at + 2 < len(text):
        if text[at : at + 2] in pieces:
            count -= 1
            at += 3
        else:
            at += 1
    return count
