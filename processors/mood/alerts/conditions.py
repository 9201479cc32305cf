"""A trouble is one thing wrong with one golem. An incident is a clade's troubles, told as one."""

from typing import NamedTuple

from msgspec import Struct

from daimon.schemas.events import clade_of
from daimon.schemas.log import Severity
from daimon.schemas.times import DAY_MS, HOUR_MS, MINUTE_MS

RANKS: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}
_BACKOFF = (1, 6, 24)


def group_of(golem: str) -> str:
    """Its clade, or itself if it has none. The two cannot be confused."""
    clade = clade_of(golem)
    return f"{clade}/" if clade else golem


class Policy(NamedTuple):
    #: Only troubles of one family share an incident.
    family: str
    #: For how long after it opened an incident takes this cause in.
    join_window_ms: int
    #: How long it must be gone to be over, which is what keeps it from flapping.
    linger_ms: int
    #: How soon after the last post another may tell of it, in a golem that is new to the incident
    #: and in one that is not. With None it waits for a post that something else calls for.
    new_golem_ms: int | None = HOUR_MS
    same_golem_ms: int | None = None
    #: Whether it tends to follow from what is wrong with the golem already, however much later.
    follows: bool = False
    #: Whether its first level is no news in a golem that a young incident has hit already.
    expected: bool = False
    #: Whether an incident's first is posted at once. The clade may have no later event.
    urgent: bool = False
    #: False for what calls for no action, and is only recorded.
    posted: bool = True

    def wait_ms(self, *, is_new_golem: bool, posts: int) -> int | None:
        """Each post makes the next wait longer, so that a long crash is told in few."""
        least_ms = self.new_golem_ms if is_new_golem else self.same_golem_ms
        if least_ms is None:
            return None
        return min(least_ms * _BACKOFF[min(posts, len(_BACKOFF)) - 1], _CRASH_MS)


#: A crash shows as all of these within days, so they are one family.
_HARM = "harm"
_CRASH_MS = 5 * DAY_MS
_DECLINE = Policy(_HARM, _CRASH_MS, DAY_MS, 6 * HOUR_MS, _CRASH_MS, follows=True, expected=True)
#: In the order in which a message names them.
POLICIES = {
    "death": Policy(_HARM, _CRASH_MS, DAY_MS, HOUR_MS, HOUR_MS, follows=True, urgent=True),
    "exploit": Policy(_HARM, _CRASH_MS, 0, 5 * MINUTE_MS, 5 * MINUTE_MS, urgent=True),
    "depeg": Policy(_HARM, _CRASH_MS, 6 * HOUR_MS, 5 * MINUTE_MS, 5 * MINUTE_MS, urgent=True),
    "drawdown": _DECLINE,
    "phase": _DECLINE._replace(linger_ms=6 * HOUR_MS),
    "scale_cut": Policy(_HARM, _CRASH_MS, DAY_MS, None, None),
    "helplessness": Policy(_HARM, _CRASH_MS, DAY_MS, None, None, follows=True),
    "stuck_mood": Policy("mood", _CRASH_MS, DAY_MS, None, None, posted=False),
    "contagion_cap": Policy("mood", _CRASH_MS, DAY_MS, None, None, posted=False),
    "stuck_run": Policy("stuck_run", DAY_MS, HOUR_MS),
    "silent": Policy("silent", DAY_MS, 0),
    "stale_feed": Policy("stale_feed", HOUR_MS, 5 * MINUTE_MS, 5 * MINUTE_MS),
    "dead_letters": Policy("dead_letters", DAY_MS, HOUR_MS),
}


def policy_of(cause: str) -> Policy:
    """Each of the user's own rules is a family by itself."""
    return POLICIES.get(cause) or Policy(f"own {cause}", DAY_MS, 0)


class Finding(Struct, frozen=True, gc=False, array_like=True):
    cause: str
    severity: Severity
    text: str
    #: A higher one than before is news.
    level: int = 1
    #: The asset or run, where a golem can have this cause several times over.
    subject: str = ""
    #: In place of its policy's.
    linger_ms: int | None = None

    @property
    def key(self) -> str:
        return f"{self.cause}\t{self.subject}" if self.subject else self.cause


class ActiveCondition(Struct, gc=False, array_like=True):
    finding: Finding
    incident: str
    #: When it will be over unless it is found again. None while it stands.
    over_ms: int | None = None


class Incident(Struct, gc=False, array_like=True):
    id: str
    #: The first that was hit, and by what.
    golem: str
    cause: str
    severity: Severity
    opened_ms: int
    notices: int = 0
    #: As of the latest notice.
    noticed_ms: int = 0
    causes: list[str] = []
    hit: int = 0
    #: As of the latest notice that was to be posted.
    posts: int = 0
    posted_ms: int = 0
    posted_hit: int = 0
    #: When the next post is due, if there is news that waits for one.
    due_ms: int | None = None
    #: The first few of all that it has hit.
    named: list[str] = []
    #: The id that its notices give, where an upgrade has made that another.
    alias: str | None = None

    @property
    def public_id(self) -> str:
        return self.alias or self.id
