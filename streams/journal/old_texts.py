"""Text that releases 0.1 and 0.2 stored in the journal and in rows, where it cannot be erased.

An embedded upgrade rewrites the store with these, and an export cleans what it reads of a fleet.
"""

import re

from msgspec.structs import replace

from daimon.processors.intake.admit import mask_secrets
from daimon.processors.intake.text_extraction import TextExtractor, text_key
from daimon.processors.retrieval.memory.lifecycle import erasure
from daimon.processors.retrieval.stage import RetrievalStage
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import partition_key_of_golem
from daimon.schemas.log import Alert, CallRow, DeadLetter, Row, RunEnd
from daimon.schemas.masking import error_pattern, mask_error
from daimon.schemas.parsing import Parser
from daimon.schemas.records import JournalEntry
from daimon.schemas.texts import Text
from daimon.schemas.upgrade import StoredRow
from daimon.state.warehouse.rewrites import Rewrite, Rewrites

#: A golem, or for shared knowledge its clade, and the wording of a memory that it still has.
Remembered = set[tuple[str, bytes]]

_SHARED = re.compile(r"(?s)((?:^|: )(?:shared|heard from [^:]*)): .*")
_ERROR = re.compile(r"(?s)( (?:failed|succeeded|again and again): )(.+)")
#: For DuckDB, so that Python sees few rows.
_MAY_QUOTE = "'(shared|heard from [^:]*| failed| succeeded| again and again): '"
_parser = Parser()


def clean_memories(retrieval: RetrievalStage) -> Remembered:
    """Mask the errors in episodes, drop the kept replies, and give what is still remembered."""
    erasure.reword_causes(retrieval.store, _episode_without_quotes)
    retrieval.drop_all_replies()
    return erasure.fingerprints(retrieval.store)


def _episode_without_quotes(text: str) -> str:
    """Its traits follow its cause in brackets, and are no part of an error."""
    cause, bracket, traits = text.rpartition(" (") if text.endswith(")") else (text, "", "")
    return without_quotes(cause) + bracket + traits if cause else text


def split_old(
    entry: JournalEntry,
    parser: Parser,
    withholder: TextExtractor,
    remembered: Remembered | None,
    key: str | None = None,
) -> tuple[JournalEntry, Text | None]:
    """An entry as today's intake would journal it, less any memory that has been forgotten.

    `remembered` is None for an entry that was refused, or that the memory store has not seen yet.
    """
    if entry.withheld:
        return entry, None
    try:
        event = None if entry.refused else parser.parse_journalled(entry.payload)
    except InvalidInput:
        event = None
    # Whoever journalled a call's content had asked for that.
    payload, event = mask_secrets(entry.payload, event, keep_content=event is not None)
    entry, text = withholder.split(replace(entry, payload=payload), event, key)
    if text and text.golem and text.fingerprint and text.kind != "call" and remembered is not None:
        owner = partition_key_of_golem(text.golem) if text.kind == "knowledge" else text.golem
        return entry, text if (owner, text.fingerprint) in remembered else None
    return entry, text


def without_quotes(words: str) -> str:
    """A cause, a reason or an alert without shared knowledge, and with only an error's pattern."""
    words = _SHARED.sub(lambda m: f"{m[1]} knowledge" if m[1].endswith("shared") else m[1], words)
    return _ERROR.sub(lambda m: m[1] + error_pattern(mask_error(m[2])), words)


def masked(error: str) -> str:
    return mask_error(error)


def cleaned_letter(payload: str) -> str:
    """Without secrets or a question. Other text stays, since `letter_key` makes it erasable."""
    entry, text = _split_letter(payload)
    return (text.payload if text and text.payload else entry.payload).decode()


def letter_key(payload: str, origin: str, at_ms: int) -> str:
    """That of the text which `split_old` takes out of its entry. Empty if there is none."""
    _, text = _split_letter(payload)
    return text_key(origin, at_ms) if text and text.payload else ""


def _split_letter(payload: str) -> tuple[JournalEntry, Text | None]:
    return split_old(JournalEntry("", 0, 0, payload.encode()), _parser, TextExtractor(), None)


def cleaned_alert(alert: Alert) -> Alert:
    return replace(alert, message=without_quotes(alert.message))


def cleaned_row(row: StoredRow) -> StoredRow:
    """As `CLEANING_ROWS` leaves it."""
    match row:
        case Row():
            return replace(
                row,
                cause=without_quotes(row.cause),
                reasons=list(map(without_quotes, row.reasons)),
                stuck=row.stuck and without_quotes(row.stuck),
                wandered_to=row.wandered_to and without_quotes(row.wandered_to),
            )
        case CallRow():
            stuck = row.stuck and without_quotes(row.stuck)
            return replace(row, error=row.error and masked(row.error), stuck=stuck)
        case RunEnd():
            return replace(row, reason=row.reason and masked(row.reason))
        case Alert():
            return cleaned_alert(row)
        case _:
            return row


def _applying(function: str, *columns: str) -> dict[str, str]:
    return {column: f"{function}({column})" for column in columns}


CLEANING_ROWS = Rewrites(
    [
        Rewrite(
            Row,
            f"regexp_matches(concat(cause, reasons::VARCHAR, wandered_to), {_MAY_QUOTE})",
            _applying("without_quotes", "cause", "stuck", "wandered_to")
            | {"reasons": "[without_quotes(each) FOR each IN reasons]"},
        ),
        Rewrite(
            CallRow,
            "error IS NOT NULL",
            _applying("masked", "error") | _applying("without_quotes", "stuck"),
        ),
        Rewrite(RunEnd, "reason IS NOT NULL", _applying("masked", "reason")),
        Rewrite(
            Alert, f"regexp_matches(message, {_MAY_QUOTE})", _applying("without_quotes", "message")
        ),
        Rewrite(
            DeadLetter,
            "true",
            {
                "payload": "cleaned_letter(payload)",
                "bytes": "if(cleaned_letter(payload) = payload, bytes, "
                "encode(cleaned_letter(payload)))",
                "text_key": "nullif(letter_key(payload, id, epoch_ms(ts)), '')",
            },
        ),
    ],
    functions=[without_quotes, masked, cleaned_letter, letter_key],
)
