"""What appraisal and mood must agree on about positions."""

from msgspec import Struct


class Hedges(Struct, gc=False, array_like=True):
    """Which of a golem's holdings name the same underlying."""

    underlyings: dict[str, str] = {}
    legs: dict[str, list[str]] = {}

    def legs_of(self, asset: str) -> list[str]:
        """Including `asset` itself."""
        underlying = self.underlyings.get(asset)
        return [asset] if underlying is None else self.legs[underlying]

    def link(self, asset: str, underlying: str) -> None:
        if self.underlyings.get(asset) != underlying:
            self.unlink(asset)
            self.underlyings[asset] = underlying
            self.legs.setdefault(underlying, []).append(asset)

    def unlink(self, asset: str) -> None:
        if underlying := self.underlyings.pop(asset, None):
            self.legs[underlying].remove(asset)
            if not self.legs[underlying]:
                del self.legs[underlying]


def next_crash_level(current: int, run: float) -> int:
    """1 from a run of 1 and 2 from 2, signed. Each level lasts until half of it is gone."""
    held = abs(current) if current * run > 0 else 0
    size = abs(run)
    if size > 2 or (held == 2 and size > 1):
        level = 2
    elif size > 1 or (held and size > 0.5):
        level = 1
    else:
        level = 0
    return level if run > 0 else -level
