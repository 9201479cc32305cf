"""Which asset each row is about, and which golem, when the user has not said."""

import re
import unicodedata

from daimon.importers import columns
from daimon.importers.options import ReadOptions
from daimon.importers.reading import some
from daimon.importers.table import Table
from daimon.schemas.errors import UnreadableFile

#: In a file's name: capitals such as ETH_BTC, else a pair such as btcusdt, else the first word.
_TICKERS = (
    re.compile(r"(?<![^\W_])[A-Z][A-Z0-9]+(?:[-_](?:USD[TC]?|EUR|BTC|ETH))?(?![^\W_])"),
    re.compile(r"(?<![^\W_])[a-z0-9]{2,10}[-_]?(?:usd[tc]?|eur)(?![^\W_])", re.IGNORECASE),
    re.compile(r"[^\W_]+"),
)


def read_assets(table: Table, options: ReadOptions, notes: list[str]) -> list[str | None]:
    """Each row's asset: empty if it names none, None if --asset leaves the row out.

    --asset renames the one symbol of a file, or picks among several.
    """
    symbols = [_symbol(cell) for cell in table.cells(table.find(columns.SYMBOL))]
    # A ragged row may have anything in this column.
    sound = {symbol for at, symbol in enumerate(symbols) if at not in table.ragged}
    found = sorted(sound - {""})
    if len(found) <= 1:
        return [options.asset or "".join(found)] * len(symbols)
    if not options.asset:
        return list(symbols)
    wanted = _symbol(options.asset)
    if wanted not in found:
        raise UnreadableFile(
            f"--asset is {options.asset!r}, but the file holds {some(found)}; "
            "name one of them, or leave --asset out to read them all"
        )
    notes.append(f"left out the rows of {some([s for s in found if s != wanted])} (--asset)")
    return [None if symbol != wanted and symbol in found else options.asset for symbol in symbols]


def _symbol(text: str) -> str:
    return unicodedata.normalize("NFKC", text).upper()


def asset_from_name(stem: str | None, notes: list[str]) -> str:
    found = [match[0] for pattern in _TICKERS if (match := pattern.search(stem or ""))]
    if not found:
        raise UnreadableFile("the rows name no asset; name it with --asset")
    asset = found[0].upper()
    notes.append(f"the rows name no asset; took {asset} from the file's name (--asset)")
    return asset


def trader(table: Table, stem: str | None, options: ReadOptions, notes: list[str]) -> str:
    """The golem that a trade log belongs to."""
    if options.golem:
        return options.golem
    strategies = set(table.cells(table.find(("golem", "strategy")))) - {""}
    named = table.strategy or (strategies.pop() if len(strategies) == 1 else None)
    golem = named or stem
    if not golem:
        raise UnreadableFile("the trades name no golem; name it with --golem")
    source = "its strategy" if named else "the file"
    notes.append(f"named the golem {golem} after {source} (--golem)")
    return golem
