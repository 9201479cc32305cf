"""The only changes that are ever made to a stored row: erasing its text, and masking old text."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from daimon.schemas.log import CallRow, DeadLetter, LogRow, RunEnd
from daimon.schemas.state_rows import MemoryRow
from daimon.schemas.texts import ERASED, Erased
from daimon.state.warehouse.tables import quote


class Rewrite(NamedTuple):
    """All of its SQL is our own. Users' values go in `Rewrites.values`."""

    kind: type[LogRow]
    #: Selects the rows to change.
    where: str
    #: By column, its new value. If there are none, the rows are deleted.
    columns: dict[str, str]

    def query(self, rows: str) -> str:
        if not self.columns:
            return f"FROM {rows} WHERE ({self.where}) IS NOT true"
        changed = (
            f'CASE WHEN {self.where} THEN {new} ELSE "{name}" END AS "{name}"'
            for name, new in self.columns.items()
        )
        return f"SELECT * REPLACE ({', '.join(changed)}) FROM {rows}"


class Rewrites(NamedTuple):
    each: Sequence[Rewrite]
    #: The table `given`, whose one column is `value`.
    values: Sequence[str] = ()
    #: Functions that the SQL calls by their names.
    functions: Sequence[Callable[..., str]] = ()


def erasing(erased: Erased) -> Rewrites:
    """Rows end up as `with_text` gives them once their text is gone."""
    each = []
    if erased.keys:
        has_key = "text_key IN (FROM given)"
        stub = quote(ERASED.decode())
        each += [
            Rewrite(CallRow, has_key, dict.fromkeys(("error", "user", "text_key"), "NULL")),
            Rewrite(RunEnd, has_key, dict.fromkeys(("task", "reason", "user", "text_key"), "NULL")),
            Rewrite(DeadLetter, has_key, {"payload": stub, "bytes": f"encode({stub})"}),
        ]
    # No golem's name or key holds a tab. The table is an older copy, whose insights may quote a
    # memory under other ids than today's.
    memories = [f"{golem}\t{id}" for golem, id in (*erased.memories, *erased.aliases)]
    golems = {f"{golem}\t" for golem, _ in erased.memories}
    if memories:
        name = "golem || chr(9) || CASE WHEN origin = 'insight' THEN '' ELSE id END"
        each.append(Rewrite(MemoryRow, f"({name}) IN (FROM given)", {}))
    return Rewrites(each, [*erased.keys, *memories, *golems])
