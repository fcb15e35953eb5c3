"""Bars as the engine takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Clock: TypeAlias = tuple[str, Sequence[tuple[int, int]], bool]
"""The fields of PriceClock: the zone, the offsets as (since, seconds), and whether there are dates only."""

NAIVE: Clock = ("", (), False)


def _absent() -> NDArray[np.float64]:
    return np.empty(0)


@dataclass
class Bars:
    """A column that is absent is empty."""

    time: NDArray[np.int64]
    close: NDArray[np.float64]
    open: NDArray[np.float64] = field(default_factory=_absent)
    high: NDArray[np.float64] = field(default_factory=_absent)
    low: NDArray[np.float64] = field(default_factory=_absent)
    volume: NDArray[np.float64] = field(default_factory=_absent)
    notes: list[str] = field(default_factory=list)
    clock: Clock = NAIVE
    frame_zone: tzinfo | None = None
    """Of the frame that they came from, whose index a trace must match."""
    extras: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    members: list["Bars"] = field(default_factory=list)
    """Of a basket, whose own bars are its index."""
    name: str = ""

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Bars":
        """From what the extension gives."""
        return cls(**{**fields, "members": [cls.of(member) for member in fields["members"]]})

    def columns(self) -> dict[str, NDArray[np.float64]]:
        """Those present, without the time."""
        names = "open", "high", "low", "close", "volume"
        own = {name: getattr(self, name) for name in names if name == "close" or getattr(self, name).size}
        return own | self.extras
