"""The rules of appraisal in version 1, where later versions differ."""

from daimon.processors.appraisal.variants import Variants, mark_by_time
from daimon.processors.fold.repeats import WINDOW_BYTES, Window, holds


class _OwnersWindow(Window):
    """Exactly the last `REPEAT_WINDOW` of each owner, with no room shared by a home."""

    def has(self, owner: str, mark: bytes) -> bool:
        marks = self._older.get(owner, b"") + self._newer.get(owner, b"")
        return holds(marks[-WINDOW_BYTES:], mark)

    def _make_room(self, owner: str, home: str) -> None:
        self._older.put(owner, self._older[owner][-WINDOW_BYTES:])


VARIANTS = Variants(window=_OwnersWindow, price_mark=mark_by_time, after_death=lambda golem: [])
