"""Finding the traits that a question names. The engine cannot, since it does not keep questions."""

import re
from collections.abc import Iterable
from contextlib import suppress

from daimon.client.backend import Backend, decoded
from daimon.schemas import limits
from daimon.schemas.errors import DaimonError
from daimon.schemas.views import TRAITS, KnownTraits

_WORD = re.compile(r"[^\W_]+")


def traits_named(backend: Backend, golem: str, query: str, unsent: Iterable[str]) -> list[str]:
    """Return the traits whose words are all in `query`.

    The candidates are the golem's known traits and `unsent`, those in this briefing's events.
    """
    known = set(unsent)
    with suppress(DaimonError):  # A briefing is still useful without them.
        if view := decoded(backend.views([TRAITS + golem])[0], KnownTraits):
            known.update(view.names)
    words = _words(query)
    named = (trait for trait in sorted(known) if (own := _words(trait)) and own <= words)
    return list(named)[: limits.TRAITS]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in _WORD.findall(text.casefold())}
