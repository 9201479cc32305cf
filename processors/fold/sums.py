"""Adding floats so that every version of Python gets the same bits."""

from collections.abc import Iterable
from functools import reduce
from operator import add


def add_up(values: Iterable[float]) -> float:
    """Add from left to right. The built-in `sum` rounds differently from Python 3.12 on."""
    return reduce(add, values, 0.0)
