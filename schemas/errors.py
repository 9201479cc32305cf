"""Errors, sorted by whose fault they are and so by what happens next."""

from msgspec import EncodeError

#: What msgspec raises for a value that it cannot encode.
ENCODING_ERRORS = (EncodeError, TypeError, ValueError, OverflowError, RecursionError)


class DaimonError(Exception):
    """Base of every error that Daimon raises on purpose."""


class InvalidInput(DaimonError, ValueError):
    """An event or argument is wrong. In a stream it becomes a dead letter."""

    def __init__(self, *args: object, field: str | None = None) -> None:
        super().__init__(*args)
        #: The top-level field of the event that is at fault, if that is known.
        self.field = field


class InvalidSettings(DaimonError, ValueError):
    """A setting, or the layout of a topic or store, cannot be used."""


class UnreadableFile(DaimonError):
    """A file is missing, in no known format, or too ambiguous to read without a flag."""


class Unavailable(DaimonError):
    """A server or store did not answer in time. Trying again may work."""


class Unanswered(Unavailable):
    """A request was stored, with any events that went before it, but no reply came."""


class Fenced(DaimonError):
    """A commit was refused: the partition has another owner, or its store went back in time."""


class StageFailed(DaimonError):
    """Daimon's own fault. The stage stops rather than skip the record."""


class RecordFailed(StageFailed):
    """A stage failed at a record that can be named, and so quarantined."""

    def __init__(self, stage: str, origin: str, cause: Exception) -> None:
        super().__init__(
            f"the {stage} stage failed at {origin}: {cause!r}. This is a bug in Daimon. "
            f"To go on without that record: daimon quarantine {stage} {origin}"
        )
        self.stage = stage
        self.origin = origin
