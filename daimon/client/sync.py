"""`Daimon`, the client. `AsyncDaimon` is built on it, so each verb is written once."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

from daimon import configuration
from daimon.client import tracing, vetting
from daimon.client.advice_query import AdviceQuery
from daimon.client.backend import Backend, settings_in_force
from daimon.client.briefer import Briefer, Turn
from daimon.client.encoding import EventLike, checked, payloads, traits_of
from daimon.client.request_verbs import RequestVerbs
from daimon.client.subscription import Kinds, Subscription, check_group, kinds_of
from daimon.configuration import SettingsLike
from daimon.processors.mood.advice import prompt
from daimon.processors.mood.affect import RECENT_KEPT
from daimon.schemas.briefing import Briefing
from daimon.schemas.config import Config
from daimon.schemas.digests import secret_filter
from daimon.schemas.errors import DaimonError
from daimon.schemas.events import Side
from daimon.schemas.experience import Cause, Vetted
from daimon.schemas.limits import TEXT_LENGTH
from daimon.schemas.outputs import Advice, Cortical, Recent
from daimon.schemas.scoped import ScopedSettings
from daimon.schemas.settings import Settings
from daimon.schemas.times import HOUR_MS, TimeLike, to_ms

if TYPE_CHECKING:
    import duckdb


_MOST_RECENT = 20


def _ms(at: TimeLike | None) -> int | None:
    return None if at is None else to_ms(at, "at")


def backend_for(config: Config, settings: Settings, *, remote: bool) -> Backend:
    if remote:
        from daimon.client.remote import RemoteBackend

        return RemoteBackend(config)
    from daimon.client.local import LocalBackend

    return LocalBackend(config, settings)


class Daimon(RequestVerbs):
    """Make one with `open` or `connect`. It may be shared between threads."""

    def __init__(self, backend: Backend, config: Config, settings: Settings) -> None:
        super().__init__(backend, config)
        self._settings = settings
        self._screen = secret_filter(settings, keep=config.keep_call_content)
        self._briefer = Briefer(backend, self._adviser, config, settings)
        self._subscriptions: WeakSet[Subscription] = WeakSet()

    @classmethod
    def open(
        cls,
        data: str | os.PathLike[str] | None = None,
        *,
        settings: SettingsLike = None,
        **options: Any,
    ) -> Self:
        """Run the engine in this process, on the folder `data`.

        `settings` is a daimon.toml's path, or its content as a mapping. `options` are its
        top-level keys, such as `shadow=True`, or `durable=False` for a backtest. With no settings
        here or in a daimon.toml, the store keeps those that it has.
        """
        config, rules = configuration.load(settings, data=data, **options)
        backend = backend_for(config, rules, remote=False)
        return cls(backend, config, settings_in_force(backend, rules))

    @classmethod
    def connect(
        cls,
        kafka: str | None = None,
        redis: str | None = None,
        *,
        settings: SettingsLike = None,
        **options: Any,
    ) -> Self:
        """Use a fleet's workers. Nothing is contacted until a verb needs it.

        `sql` and past advice read the materializer's folder, named by the option `data`.
        """
        config, rules = configuration.load(settings, kafka=kafka, redis=redis, **options)
        return cls(backend_for(config, rules, remote=True), config, rules)

    def publish(self, events: EventLike | Iterable[EventLike]) -> None:
        """Returns once the events are durable. One that is refused becomes a dead letter.

        `events` can also be a pandas, Polars or Arrow table with one event a row.
        """
        self._backend.publish([(self._screen(payload), "") for payload in payloads(events)])

    def flush(self, timeout: float | None = None) -> None:
        """Wait until this client's events show in advice and in the log."""
        self._backend.flush(timeout or self._config.request_timeout, lambda lag: None)

    def advise(
        self,
        golem: str,
        asset: str | None = None,
        side: Side | None = None,
        *,
        run: str | None = None,
        at: TimeLike | None = None,
    ) -> Advice:
        """For a trade in one asset, or else weighted by exposure; now, or as of `at`.

        The asset need not be held. Without `side` it is judged as it is held, or as if bought.
        With `run`, attention, tier, temperature and `stuck` are those of that run.

        An outage never raises. The answer is then the last advice, marked stale, and after
        `outage_grace` seconds a cautious one marked unavailable.
        """
        return self._adviser.advise(AdviceQuery(golem, asset, side, run), _ms(at))[0]

    def vet(self, golem: str, tool: str, args: Any = None, run: str | None = None) -> Vetted:
        """The chance that a call about to be made will fail. It changes nothing.

        An outage never raises: the verdict is then `unknown`.
        """
        return vetting.vet(self._backend, self._config, golem, tool, args, run)

    def brief(
        self,
        golem: str,
        query: str | None = None,
        events: EventLike | Iterable[EventLike] = (),
        *,
        situation: str | Iterable[str] | None = None,
        tool: str | None = None,
        asset: str | None = None,
        side: Side | None = None,
        run: str | None = None,
        tokens: int = 500,
        at: TimeLike | None = None,
        memories: int = 5,
        peek: bool = False,
    ) -> Briefing:
        """Publish `events`, then give the advice and the text most worth `tokens` of a prompt.

        The other arguments say what the golem is about to do. With `peek` or `at`, asking leaves
        no trace. An outage never raises: see the briefing's `delivered` and `notes`.
        """
        turn = Turn(
            advice_query=AdviceQuery(golem, asset, side, run),
            query=query or "",
            situation=traits_of(situation),
            tool=tool,
            tokens=tokens,
            memories=memories,
            at_ms=_ms(at),
            peek=peek,
        )
        return self._briefer.brief(turn, [*map(self._screen, payloads(events))])

    def context(
        self, golem: str, *, at: TimeLike | None = None, recent: int = 3, learned: bool = False
    ) -> str:
        """The `<daimon>` block for the golem's prompt. Like `advise`, it survives an outage.

        It lists `recent` emotions, up to 20; with `learned`, beliefs and the rolling text too.
        """
        advice, cortical = self._adviser.advise(AdviceQuery(golem), _ms(at))
        count = max(0, min(recent, _MOST_RECENT))
        felt = cortical.recent[-count:] if cortical and count else []
        # Cortical state holds only the present, and only the last few.
        if (advice.tick and at is not None and not cortical) or RECENT_KEPT == len(felt) < count:
            with suppress(DaimonError):
                felt = self.recent(golem, count, at=at) or felt
        return prompt.block(advice, cortical, felt, learned)

    def fragment(self, golem: str, *, at: TimeLike | None = None) -> str:
        """What to add to the agent's prompt so that its model says how it feels.

        Empty when the rules should appraise alone. Pass the model's reply to `reflect`.
        """
        from daimon.processors.appraisal.llm_reply import PROMPT_FRAGMENT

        cortical = self._adviser.advise(AdviceQuery(golem), _ms(at))[1]
        return PROMPT_FRAGMENT if cortical and cortical.wants_reflection else ""

    def reflect(self, golem: str, reply: str, *, ts: TimeLike | None = None) -> None:
        """Publish a model's reply, whose `daimon` block is grounded against the rules."""
        # The block comes last, and the rest would only fill the journal.
        fields = {"golem": golem, "reply": reply[-TEXT_LENGTH:], "ts": ts}
        payload, _ = checked({"type": "strategy.reflection", **fields})
        self._backend.publish_confirmed(payload, golem)

    def recent(self, golem: str, limit: int = 20, *, at: TimeLike | None = None) -> list[Recent]:
        """The last events that stirred an emotion, oldest first, from the log."""
        return tracing.recent(self._backend.warehouse(), golem, _ms(at), limit)

    def why(self, golem: str, limit: int = 5, *, at: TimeLike | None = None) -> list[Cause]:
        """The events that did most to make the mood what it is, from the log."""
        settings = settings_in_force(self._backend, self._settings)
        half_life_ms = ScopedSettings(settings).of(golem).mood.half_life_hours * HOUR_MS
        return tracing.why(self._backend.warehouse(), golem, _ms(at), limit, half_life_ms)

    def cortical(self, golem: str) -> Cortical | None:
        """The golem's whole current state, or None if it is unknown. May raise `Unavailable`."""
        return self._adviser.cortical(golem)

    def sql(
        self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None
    ) -> "duckdb.DuckDBPyConnection":
        """Run DuckDB SQL over the log as it is now. Call `fetchall` or `df` on the result."""
        return self._backend.connect_for(str(query)).execute(query, params)

    def subscribe(
        self,
        golem: str | None = None,
        *,
        clade: str | None = None,
        types: Kinds = None,
        from_start: bool = False,
        timeout: float | None = None,
        group: str | None = None,
    ) -> Subscription:
        """Output events from this call on: MoodUpdate and EmotionalShift unless `types` says.

        With a `group` it goes on where that group stopped, and hears each event at least once.
        `from_start` then only says where a new group begins.
        """
        kinds = kinds_of(types)
        check_group(group)
        source = self._backend.listen(kinds, from_start, group)
        subscription = Subscription(source, kinds, golem, clade, timeout)
        self._subscriptions.add(subscription)
        return subscription

    def close(self) -> None:
        self.__exit__(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None = None, *_: object) -> None:
        with closing(self._backend):
            for subscription in list(self._subscriptions):
                subscription.__exit__(error)
