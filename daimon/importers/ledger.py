"""Matches one asset's fills, first in and first out, into realised profit."""

from collections import deque
from dataclasses import dataclass
from decimal import Decimal


@dataclass
class _Lot:
    units: Decimal
    price: Decimal
    fee_per_unit: Decimal


class Ledger:
    """Decimal throughout, so that selling 0.1 and 0.2 of 0.3 leaves no dust to be matched."""

    def __init__(self) -> None:
        self._lots: deque[_Lot] = deque()
        self._direction = 0
        #: What the open lots cost, long or short.
        self.cost = Decimal(0)

    def fill(self, direction: int, units: Decimal, price: Decimal, fee: Decimal) -> Decimal | None:
        """The profit that this fill realises after both legs' fees; None if it only opens."""
        fee_per_unit = fee / units
        profit = None
        while units and self._lots and direction != self._direction:
            lot = self._lots[0]
            matched = min(units, lot.units)
            gain = (price - lot.price) * self._direction - lot.fee_per_unit - fee_per_unit
            profit = (profit or Decimal(0)) + matched * gain
            self.cost -= matched * lot.price
            units -= matched
            lot.units -= matched
            if not lot.units:
                self._lots.popleft()
        if units:
            self._direction = direction
            self._lots.append(_Lot(units, price, fee_per_unit))
            self.cost += units * price
        return profit

    @property
    def held(self) -> Decimal:
        """Units still open; negative if short."""
        return self._direction * sum((lot.units for lot in self._lots), Decimal(0))
