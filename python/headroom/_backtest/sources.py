"""What a sweep's table came from, so that its rows can be replayed later."""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headroom import _native
from headroom._backtest.backtests import Setup
from headroom._backtest.bars import Bars
from headroom._errors import InputError

METRICS = np.dtype([(name, np.int64 if name == "trades" else np.float64) for name in _native.METRICS])


class Source:
    def __init__(self, bars: Bars, setup: Setup, facts: Mapping[str, Any]) -> None:
        self.bars = bars
        self.setup = setup.narrowed({}, facts["start"])
        self.facts = facts
        self._checksum = _checksum(bars)

    def has_changed(self) -> bool:
        """The bars may be the caller's own memory."""
        return _checksum(self.bars) != self._checksum


def _checksum(bars: Bars) -> list[int]:
    columns = [column for own in (bars, *bars.members) for column in (own.time, *own.columns().values())]
    return [int(column.view(np.uint64).sum()) for column in columns]


class Winner(dict[str, Any]):
    """`attrs["best"]`. It brings the source along to a filtered frame, but not into a file."""

    def __init__(self, parameters: Mapping[str, Any], source: Source) -> None:
        super().__init__(parameters)
        self.source = source

    def __deepcopy__(self, memo: object) -> "Winner":
        return Winner(self, self.source)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def attrs_key(symbol: Any) -> Any:
    """pandas stores `attrs` as JSON, which has keys of few types."""
    plain = symbol.item() if isinstance(symbol, np.generic) else symbol
    return plain if isinstance(plain, str | int | float) else str(symbol)


# A structured array has no `attrs`, so it is known by its identity.
_sources: dict[int, Source] = {}


def remember(records: NDArray[np.void], source: Source) -> None:
    _sources[id(records)] = source
    weakref.finalize(records, _sources.pop, id(records), None)


def source_in(facts: Mapping[str, Any]) -> Source | None:
    return getattr(facts.get("best"), "source", None)


def unpacked(table: Any) -> tuple[dict[str, NDArray[Any]], Mapping[str, Any], Source | None]:
    """The columns of numbers, with the parameters among them, the sweep's facts, and its source."""
    if isinstance(table, np.ndarray):
        source = _sources.get(id(table))
        columns = {name: table[name].ravel() for name in table.dtype.names or ()}
        return columns, source.facts if source else {}, source
    return columns_of(flattened(table)), table.attrs, source_in(table.attrs)


def flattened(table: Any) -> Any:
    return table.reset_index(drop=table.index.names == [None])


def columns_of(frame: Any) -> dict[str, NDArray[Any]]:
    return {str(name): column.to_numpy() for name, column in frame.select_dtypes("number").items()}


def ranked_column(columns: Mapping[str, NDArray[Any]], facts: Mapping[str, Any]) -> NDArray[Any]:
    rank_by = facts.get("rank_by", "total_return")
    name = rank_by if _native.metric_of(rank_by) == rank_by else "plateau"
    if name not in columns:
        raise InputError(f"the table was ranked by {rank_by}, so this needs that column")
    return columns[name]


def best_rows(columns: Mapping[str, NDArray[Any]], facts: Mapping[str, Any], top: int = 10) -> list[int]:
    values, min_trades = ranked_column(columns, facts), facts.get("min_trades", 0)
    rows = np.ones(values.size, METRICS)
    rows["trades"] = max(min_trades, 1)  # A column that the table has lost puts no row last.
    with np.errstate(invalid="ignore"):
        for name in {"trades", "exposure"} & columns.keys():
            rows[name] = columns[name]
    # The values go into a field that decides nothing else, and has the same direction.
    falls = _native.metric_of(facts.get("rank_by", "")) == "max_drawdown"
    field = "max_drawdown" if falls else "sharpe"
    rows[field] = values
    return _native.rank(rows.view(np.float64), {"rank_by": field, "min_trades": min_trades, "top": top})
