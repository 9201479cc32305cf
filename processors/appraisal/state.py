"""The appraisal stage's state for one partition. The rules take it as their first argument."""

from daimon.processors.appraisal.calls.appraiser import Calls
from daimon.processors.appraisal.corrections import UndoLog
from daimon.processors.appraisal.learning.beliefs import Beliefs
from daimon.processors.appraisal.learning.markers import Markers
from daimon.processors.appraisal.learning.proposals import Proposals
from daimon.processors.appraisal.market.markets import Markets
from daimon.processors.appraisal.refusals import RecentRefusals
from daimon.processors.appraisal.roster import Roster
from daimon.processors.fold.dedup import DedupCache
from daimon.processors.fold.tables import Tables


class AppraisalState:
    def __init__(self, tables: Tables) -> None:
        self.roster = Roster(tables)
        self.markets = Markets(tables, self.roster)
        self.markers = Markers(tables)
        self.beliefs = Beliefs(tables)
        self.calls = Calls(tables, self.markers)
        self.undo_log = UndoLog(tables, self.roster, self.markets, self.markers, self.calls)
        self.event_ids = DedupCache(tables, "ids")
        #: Separate, or a thousand recalls would evict a fill's id, and a resend would count twice.
        self.request_ids = DedupCache(tables, "requests")
        self.proposals = Proposals(tables, self.markers, self.beliefs, self.event_ids)
        self.refusals = RecentRefusals(tables)
