"""A progress bar for work that can be long."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(total: int | None, label: str, unit: str = " events") -> "tqdm[Any]":
    """The bar shows only on a terminal, and only once the work has taken a moment."""
    from tqdm import tqdm

    return tqdm(total=total, desc=label, unit=unit, delay=0.3, leave=False, disable=None)
