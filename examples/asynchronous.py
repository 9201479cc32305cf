"""The same verbs under asyncio, with a subscription to what the golem feels."""

import asyncio
from tempfile import TemporaryDirectory

from daimon import AsyncDaimon, EmotionalShift, Outcome

GOLEM = "alpha/scout"


async def main(folder: str) -> None:
    async with AsyncDaimon.open(folder) as d, d.subscribe(GOLEM, types=[EmotionalShift]) as shifts:
        await d.publish(Outcome(golem=GOLEM, id="t1", pnl_pct=-7.5))
        shift = await anext(shifts)
        print(f"{shift.event_id}: {shift.from_emotion} -> {shift.to_emotion}")
        print(f"pleasure {(await d.advise(GOLEM)).mood.pleasure:+.2f}")


with TemporaryDirectory() as folder:
    asyncio.run(main(folder))
