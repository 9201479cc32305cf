"""The two versions that everything stored carries.

A release opens all earlier versions of both, and refuses a later one before it changes anything.
Whatever it writes is marked with its own two, so that an earlier release refuses that in turn.
"""

from daimon.schemas.errors import InvalidSettings

#: Of the bytes in the journal, the internal topics, checkpoints, snapshots and exports.
FORMAT_VERSION = 3
#: Of the warehouse. Clients read it too, and may be older than the workers, so it is raised only
#: when they could no longer read it. New columns and tables do not need that.
WAREHOUSE_FORMAT_VERSION = 1
#: The newest rules. Which version is in force for an event is the setting `rules_version`.
RULES_VERSION = 2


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
