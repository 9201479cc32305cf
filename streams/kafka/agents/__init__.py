"""One Faust agent for each stage. Its task holds what that stage does with one partition."""

from daimon.streams.kafka.agents import (
    appraisal,
    contagion,
    intake,
    materializer,
    mood,
    notifier,
    retrieval,
)

_ALL = (
    intake.intake,
    appraisal.appraisal,
    contagion.contagion,
    mood.mood,
    materializer.materializer,
    retrieval.retrieval,
    notifier.notifier,
)
AGENTS = {agent.task.role.name: agent for agent in _ALL}
