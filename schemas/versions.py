"""The two versions that everything stored carries.

A release opens all earlier versions of both, and refuses a later one before it changes anything.
Whatever it writes is marked with its own two, so that an earlier release refuses that in turn.
"""

from daimon.schemas.errors import InvalidSettings

#: The version of the bytes in the journal, log, checkpoints, snapshots, warehouse and exports.
FORMAT_VERSION = 3
#: Raise it when the same events would give other rows, replies or state. A store with a lower one
#: is upgraded by its next writer.
RULES_VERSION = 3
#: The first format that keeps erasable text out of the journal and the log.
TEXTS_APART_SINCE = 3


def check_format(found: int, what: str) -> None:
    if found > FORMAT_VERSION:
        raise InvalidSettings(
            f"{what} has format version {found}, but this release reads up to "
            f"{FORMAT_VERSION}; upgrade Daimon"
        )


def check_rules(found: int, what: str) -> None:
    if found > RULES_VERSION:
        raise InvalidSettings(
            f"{what} has rules version {found}, but this release runs up to "
            f"{RULES_VERSION}; upgrade Daimon"
        )
