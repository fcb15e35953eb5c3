"""Hands the columns of frames and arrays to the price reader, which alone says what they mean."""

from collections.abc import Mapping, Sized
from contextlib import suppress
from datetime import tzinfo
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from headroom._arrays.tracers import untraced
from headroom._backtest.bars import NAIVE, Clock
from headroom._errors import InputError

_Fetched: TypeAlias = tuple[Literal["text", "reals", "integers", "times"], Any, int, Clock]
"""A column's type, its values, and for times their tick in nanoseconds and their clock."""

_TICKS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def column_name(label: Any) -> str:
    """The levels of a label are the words of one name."""
    if isinstance(label, tuple):
        return " ".join(map(str, label)).strip()
    return "" if label is None else str(label)


class Columns:
    """The extension reads `names`, `index_levels` and `rows`, and fetches the columns that it looks at."""

    def __init__(self, prices: Any) -> None:
        if hasattr(prices, "to_pandas"):  # Arrow and Polars.
            prices = prices.to_pandas()
        is_pandas = hasattr(prices, "iloc")
        levels = _index_levels(prices.index) if is_pandas else []
        columns = [*_labelled(prices), *levels]
        self.attrs: Mapping[Any, Any] = prices.attrs if is_pandas else {}
        self.names = [column_name(label) for label, _ in columns]
        self.index_levels = len(levels)
        self._values = [untraced(values) for _, values in columns]
        self.rows = max(map(len, self._values), default=0)
        self._zones: list[tzinfo | None] = []

    def fetch(self, index: int) -> _Fetched:
        values, name = self._values[index], self.names[index]
        if hasattr(values, "to_numpy") and getattr(values, "dtype", None) == np.float64:
            values = values.to_numpy()  # Asking pandas for an attribute that it lacks is slow.
        if np.ma.is_masked(values):
            raise InputError(f"column {name!r} has masked entries")
        if hasattr(values, "dt"):  # A pandas Series of times or periods.
            values = values.array
        if hasattr(values, "to_timestamp") and hasattr(values, "asi8"):
            values = values.to_timestamp()
        zone = getattr(values, "tz", None)
        try:
            array = np.asarray(values if zone is None else values.tz_convert(None))
        except (TypeError, ValueError) as error:
            raise InputError(f"column {name!r} does not hold numbers: {error}") from None
        if array.ndim != 1:
            raise InputError(f"column {name!r} has shape {array.shape}: pass a vector, or columns by name")
        if array.dtype.kind != "M":
            return _numbers_or_text(array)
        self._zones.append(zone)
        unit, count = np.datetime_data(array.dtype)
        if unit not in _TICKS or count != 1:
            unit = "ns" if count != 1 or unit.endswith("s") else "s"
        ticks = _packed(array, f"M8[{unit}]").view(np.int64)
        return "times", ticks, _TICKS[unit], NAIVE if zone is None else self._clock(values, array)

    def zone(self) -> tzinfo | None:
        """Of the times that were fetched."""
        zones = self._zones
        return zones[0] if zones and all(zone is zones[0] for zone in zones) else None

    def _clock(self, times: Any, utc: NDArray[Any]) -> Clock:
        if str(times.tz) == "UTC" and isinstance(kept := self.attrs.get("clock"), Mapping):
            with suppress(KeyError):  # `read_prices` gives UTC, and the files' own clock beside it.
                return (
                    kept["zone"],
                    [(since, seconds) for since, seconds in kept["offsets"]],
                    kept["dates_only"],
                )
        if name := getattr(times.tz, "key", None) or getattr(times.tz, "zone", None):
            return name, (), False
        if (fixed := times.tz.utcoffset(None)) is not None:
            return "", [(0, int(fixed.total_seconds()))], False
        order = np.argsort(utc)
        seconds = (np.asarray(times.tz_localize(None)) - utc)[order].astype("m8[s]").astype(np.int64)
        changes = np.flatnonzero(np.r_[True, seconds[1:] != seconds[:-1]])
        since = utc[order[changes]].astype("M8[ns]").astype(np.int64)
        return "", list(zip(since.tolist(), seconds[changes].tolist(), strict=True)), False


def _is_vector(values: Any) -> bool:
    return (
        isinstance(values, Sized) and not isinstance(values, str | bytes) and getattr(values, "ndim", 1) > 0
    )


def _labelled(prices: Any) -> list[tuple[Any, Any]]:
    if isinstance(prices, Mapping) or (hasattr(prices, "iloc") and prices.ndim == 2):
        return [(label, values) for label, values in prices.items() if _is_vector(values)]
    if isinstance(prices, np.ndarray) and prices.dtype.names:
        return [(name, prices[name]) for name in prices.dtype.names]
    vector = untraced(prices)
    if not _is_vector(vector) and not _is_vector(vector := np.asarray(vector)):
        raise InputError(f"the prices are one {type(prices).__name__}: pass a vector, a frame or a path")
    return [("close", vector)]


def _index_levels(index: Any) -> list[tuple[Any, Any]]:
    if index.name is None and hasattr(index, "step"):  # It only counts the rows.
        return []
    return [(index.names[level], index.get_level_values(level)) for level in range(index.nlevels)]


def _packed(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    return np.require(array, dtype, ["C", "A"])


def _numbers_or_text(array: NDArray[Any]) -> _Fetched:
    kind = array.dtype.kind
    if kind in "iu" and (array.dtype != np.uint64 or array.max(initial=0) < 2**63):
        return "integers", _packed(array, np.int64), 1, NAIVE
    if kind in "fbu":
        return "reals", _packed(array, np.float64), 1, NAIVE
    if kind == "m":  # Times of day.
        return (
            "text",
            [text[len("1970-01-01T") :] for text in (array + np.datetime64(0, "s")).astype(str)],
            1,
            NAIVE,
        )
    cells = (np.char.decode(array, "utf-8", "replace") if kind == "S" else array).tolist()
    if kind == "O" and all(isinstance(cell, float) for cell in cells):
        return "reals", _packed(array, np.float64), 1, NAIVE
    return "text", list(map(str, cells)), 1, NAIVE
