"""The files and folders that an evaluation is given, and what each holds."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from daimon import importers
from daimon.evaluation.price_replay import Bar
from daimon.importers import Line, ReadOptions
from daimon.importers.reading import abridged, lines_text, plural
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Call, Outcome, Price, Run
from daimon.schemas.limits import LEAST_PRICE
from daimon.schemas.parsing import parser_for
from daimon.schemas.settings import Settings


class InputFile(NamedTuple):
    path: str
    group: str
    #: Found in a folder, and not named by the user. Such a file may be anything.
    found: bool


class FileContents(NamedTuple):
    #: By asset, oldest first.
    bars: dict[str, list[Bar]]
    outcomes: list[tuple[Line, Outcome]]
    notes: list[str]
    #: Tool calls and the ends of runs.
    calls: list[Line]


def sources_in(paths: Sequence[str]) -> list[InputFile]:
    """Each file once. Its group is the folder that it is in; hidden files are passed over."""
    sources: dict[Path, InputFile] = {}
    for path in paths:
        if path != "-" and Path(path).is_dir():
            found = list(_files_in(Path(path), several=len(paths) > 1))
            if not found:
                raise InvalidInput(f"the folder {path} has no files")
            for source in found:
                sources.setdefault(Path(source.path).absolute(), source)
        else:
            file = Path(path).absolute()
            sources[file] = InputFile(path, file.parent.name, found=False)
    return list(sources.values())


def _files_in(folder: Path, *, several: bool) -> Iterator[InputFile]:
    name = folder.resolve().name
    seen = set()
    for place, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(place))
        # A link may lead back to a folder above it.
        folders[:] = [f for f in _visible(folders) if os.path.realpath(Path(place, f)) not in seen]
        parts = Path(place).relative_to(folder).parts
        group = "/".join((name, *parts) if several else parts or (name,))
        files = (Path(place, file) for file in _visible(names))
        yield from (InputFile(str(file), group, found=True) for file in files if file.is_file())


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))


def read(path: str, options: ReadOptions, settings: Settings) -> FileContents:
    """Of several prices of one asset at one time, the last stands."""
    lines, notes = importers.read(path, options)
    parser = parser_for(settings)
    refused = []
    others = 0
    quotes: dict[str, dict[int, Price]] = {}
    outcomes = []
    calls = []
    for line in lines:
        try:
            event = parser.parse(line.payload)
        except InvalidInput as error:
            refused.append((line.number, str(error)))
            continue
        if isinstance(event, Call | Run):
            calls.append(line)
        elif type(event) is not Price and type(event) is not Outcome:
            others += line.number > 0
        elif type(event) is Price and event.price < LEAST_PRICE:
            refused.append((line.number, f"`price` is {event.price:g}, which is not above zero"))
        elif line.at_ms is None:
            refused.append((line.number, "the event has no usable `ts`"))
        elif isinstance(event, Outcome):
            outcomes.append((line, event))
        else:
            quote = structs.replace(event, peg=options.peg) if options.peg else event
            quotes.setdefault(event.asset, {})[line.at_ms] = quote
    if refused:
        notes.append(f"left out {lines_text([n for n, _ in refused])}: {min(refused)[1]}")
    if others:
        notes.append(f"left out {plural(others, 'event')} other than prices, outcomes and calls")
    bars = {asset: [Bar(*bar) for bar in sorted(at.items())] for asset, at in quotes.items()}
    return FileContents(bars, outcomes, notes, calls)


def only_series(contents: FileContents, asset: str | None) -> list[Bar]:
    """The bars of `asset`, which may be left unsaid if the file has no other."""
    if not contents.bars:
        raise InvalidInput(
            "the file has no prices, closed trades or tool calls, so nothing to evaluate"
        )
    assets = list(contents.bars)
    if asset not in assets and (asset or len(assets) > 1):
        raise InvalidInput(f"the file has prices of {abridged(assets)}; choose one with --asset")
    return contents.bars[asset or assets[0]]
