"""A report: the dashboard with its answers written in, to open or send as one file."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from daimon.client.sync import Daimon
from daimon.dashboard.page import page
from daimon.dashboard.shapes import Contagion, Explanation, Fleet, Timeline
from daimon.dashboard.views import Views
from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.experience import Testament
from daimon.schemas.memory import Hit
from daimon.schemas.times import to_iso
from daimon.streams.clock import now_ms

_ASSETS = 4
_MEMORIES = 50
_STRETCHES_EXPLAINED = 20


class GolemDetail(Struct):
    timelines: list[Timeline]
    explanations: list[Explanation]
    testament: Testament | None = None
    memories: list[Hit] | None = None


class DashboardReport(Struct):
    fleet: Fleet
    #: Pairs, since a name such as `__proto__` is no safe key for a JavaScript object.
    golems: list[tuple[str, GolemDetail]]
    clades: list[tuple[str, Contagion]]
    #: Why testaments and memories are missing, if they are.
    gap: str | None = None


def gather(
    daimon: Daimon,
    views: Views,
    golems: Sequence[str] = (),
    clade: str | None = None,
    detailed: int = 12,
) -> DashboardReport:
    """The fleet or one clade, with a page for each of `golems`, or else for the worst."""
    fleet = views.fleet(now_ms(), None if clade is None else [clade])
    clade_of = {standing.golem: standing.clade for standing in fleet.golems}
    where = "the log" if clade is None else f"clade {clade!r}"
    if not clade_of:
        raise InvalidInput(f"there is no golem in {where}, so there is nothing to report")
    for unknown in (golem for golem in golems if golem not in clade_of):
        raise InvalidInput(f"there is no golem {unknown!r} in {where}")

    names = list(dict.fromkeys(golems)) or list(clade_of)[:detailed]
    clades = dict.fromkeys(filter(None, (clade, *(clade_of[name] for name in names))))
    report = DashboardReport(
        fleet,
        [(name, _from_log(views, name)) for name in names],
        [(name, views.contagion(name)) for name in clades],
    )
    try:
        for name, detail in report.golems:
            detail.testament = daimon.testament(name)
            # With `at`, a recall changes nothing.
            latest = to_iso(detail.explanations[-1].advice.as_of)
            detail.memories = daimon.recall(name, "", _MEMORIES, at=latest)
    except Unavailable as error:
        report.gap = str(error)
    return report


def _from_log(views: Views, golem: str) -> GolemDetail:
    first = views.timeline(golem)
    others = (views.timeline(golem, asset) for asset in first.assets[1:_ASSETS])
    times = [*views.stirring_times(golem, _STRETCHES_EXPLAINED), None]
    return GolemDetail([first, *others], views.explanations(golem, times))


def write(report: DashboardReport, path: Path) -> None:
    try:
        path.write_text(page(report), encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
