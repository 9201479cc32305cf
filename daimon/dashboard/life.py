"""A golem's life, in the order and the words that the command line gives it."""

from msgspec.structs import replace

from daimon.client.peaks import largest_first
from daimon.client.playbook import in_words
from daimon.client.sync import Daimon
from daimon.dashboard.responses import TestamentPage


def read_life(daimon: Daimon, golem: str) -> TestamentPage:
    testament = daimon.testament(golem)
    playbook = [(title, lines) for title, lines in in_words(testament.lessons).items() if lines]
    return TestamentPage(replace(testament, peaks=largest_first(testament.peaks)), playbook)
