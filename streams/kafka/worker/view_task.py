"""The task of a stage that keeps views in Redis for clients to read."""

from daimon.processors.fold.stage import In, Out
from daimon.schemas.views import is_of_fleet
from daimon.streams.folds import encode_views
from daimon.streams.kafka.worker.fold_task import RelayTask


class ViewTask(RelayTask[In, Out]):
    """It is their only writer, and holds them back while it is behind its own output."""

    pause_s = 0.05  # Readers wait on its commits.

    async def restore(self) -> None:
        await super().restore()
        self._offered = False
        if self.settled > self.written:
            await self.store.withdraw(self._names(changed_only=False))
        await self._offer()

    async def after_fold(self) -> None:
        if not self._offered:
            await self._offer()

    def changed_views(self) -> dict[str, bytes | None]:
        names = self._names(changed_only=True)
        if self._offered:
            return encode_views(self.stage, names)
        # The offer will bring the rest up to date, but would not know of those that have gone.
        return {name: None for name in names if self.stage.view(name) is None}

    async def _offer(self) -> None:
        if self.ready:
            views = encode_views(self.stage, self._names(changed_only=False))
            await self.store.offer(views, self.cluster.partitions)
            self._offered = True

    def _names(self, *, changed_only: bool) -> list[str]:
        names = self.stage.view_names(changed_only=changed_only)
        # What every partition knows alike is written by the first, so that it never goes back.
        return [name for name in names if self.partition == 0 or not is_of_fleet(name)]
