"""Estimates a text's tokens without a tokenizer, erring on the high side.

English averages four to five characters a token, but digits, emoji and CJK can take a token for
each UTF-8 byte. So a plain word, with the space before it, counts one token for every three
characters, rounded up, and every other byte counts one. Random letters can exceed the estimate.
"""

import re
from math import ceil

_WORD = re.compile(r" [A-Za-z][a-z]*+(?![A-Z0-9])")
_CHARS_PER_TOKEN = 3


def estimate_tokens(text: str) -> int:
    """Lines joined by newlines cost the sum of their estimates, plus one for each newline."""
    words = sum(ceil(len(word) / _CHARS_PER_TOKEN) for word in _WORD.findall(text))
    return words + len(_WORD.sub("", text).encode(errors="surrogatepass"))
