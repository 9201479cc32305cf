"""The only changes that are ever made to a stored row: erasing its text, and masking old text."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from daimon.schemas.log import CallRow, DeadLetter, LogRow, RunEnd
from daimon.schemas.state_rows import MemoryRow
from daimon.schemas.texts import ERASED, Erased
from daimon.state.warehouse.tables import quote


class Rewrite(NamedTuple):
    """An UPDATE or DELETE of one table. Users' values go in `Rewrites.values`, never in the SQL."""

    kind: type[LogRow]
    where: str
    #: This maps columns to their new SQL values. If it is empty, the matching rows are deleted.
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
    rules: Sequence[Rewrite]
    #: The SQL can read these as the one-column table `given`.
    values: Sequence[str] = ()
    #: The SQL can call these functions by name.
    functions: Sequence[Callable[..., str]] = ()


def rewrites_for_erasure(erased: Erased) -> Rewrites:
    """Make stored rows equal to what `with_texts` returns once their text is gone."""
    rules = []
    if erased.keys:
        has_key = "text_key IN (FROM given)"
        stub = quote(ERASED.decode())
        rules += [
            Rewrite(CallRow, has_key, dict.fromkeys(("error", "user", "text_key"), "NULL")),
            Rewrite(RunEnd, has_key, dict.fromkeys(("task", "reason", "user", "text_key"), "NULL")),
            Rewrite(DeadLetter, has_key, {"payload": stub, "bytes": f"encode({stub})"}),
        ]
    # A tab is a safe separator, since no golem's name or key holds one. The stored table is an
    # older copy, whose insights may quote a memory under other ids, so all of a golem's insights
    # go.
    memories = [f"{golem}\t{id}" for golem, id in (*erased.memories, *erased.aliases)]
    golems = {f"{golem}\t" for golem, _ in erased.memories}
    if memories:
        name = "golem || chr(9) || CASE WHEN origin = 'insight' THEN '' ELSE id END"
        rules.append(Rewrite(MemoryRow, f"({name}) IN (FROM given)", {}))
    return Rewrites(rules, [*erased.keys, *memories, *golems])
