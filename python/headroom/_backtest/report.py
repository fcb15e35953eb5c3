"""A sweep's table, as the object from which its page is drawn."""

import weakref
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from headroom import _native
from headroom._backtest.backtests import Setup
from headroom._backtest.bars import Bars
from headroom._errors import InputError

METRICS = np.dtype([(name, np.int64 if name == "trades" else np.float64) for name in _native.METRICS])


class Source:
    """What a table came from, so that its winner can be replayed when a page is asked for."""

    def __init__(self, bars: Bars, setup: Setup, facts: Mapping[str, Any]) -> None:
        self.bars = bars
        self.checksum = _checksum(bars)
        self.setup = setup.narrowed({}, facts["start"])
        self.facts = facts


def _checksum(bars: Bars) -> list[int]:
    """The bars may be the caller's own memory, and change."""
    columns = [column for own in (bars, *bars.members) for column in (own.time, *own.columns().values())]
    return [int(column.view(np.uint64).sum()) for column in columns]


# By the table's identity, then by symbol. In `attrs` they would be copied with each operation, and saved.
_sources: dict[int, Mapping[Any, Source]] = {}


def remember(table: Any, sources: Mapping[Any, Source]) -> None:
    _sources[id(table)] = sources
    weakref.finalize(table, _sources.pop, id(table), None)


def is_sweep_table(table: Any) -> bool:
    names = table.dtype.names if isinstance(table, np.ndarray) else getattr(table, "columns", None)
    return names is not None and any(name in _native.METRICS for name in names)


def sweep_fields(table: Any) -> dict[str, Any]:
    sources = _sources.get(id(table), {})
    if isinstance(table, np.ndarray):
        source = sources.get(None)
        columns = {name: table[name].ravel() for name in table.dtype.names or ()}
        return _fields(columns, source.facts if source else {}, source)
    by_symbol = table.attrs.get("symbols", {})
    flat = table.reset_index(drop=table.index.names == [None])
    if "symbol" not in flat:
        return _fields(_columns(flat), table.attrs, sources.get(None))
    symbols = [
        {"symbol": symbol, **_fields(_columns(rows), by_symbol.get(symbol, {}), sources.get(symbol))}
        for symbol, rows in flat.groupby("symbol", sort=False)
    ]
    checks = [symbol["check"] for symbol in symbols if "check" in symbol]
    return {
        "check": {"passed": all(check["passed"] for check in checks)} if checks else None,
        "symbols": symbols,
    }


def _columns(frame: Any) -> dict[str, NDArray[Any]]:
    return {str(name): column.to_numpy() for name, column in frame.select_dtypes("number").items()}


def _fields(
    columns: dict[str, NDArray[Any]], facts: Mapping[str, Any], source: Source | None
) -> dict[str, Any]:
    metric = facts.get("rank_by", "total_return")
    if metric not in columns:
        raise InputError(f"the table was ranked by {metric}, so its report needs that column")
    metrics = [name for name in _native.METRICS if name in columns]
    names = [name for name in facts.get("best", columns) if name in columns and name not in metrics]
    values = np.ascontiguousarray(columns[metric], np.float64)
    ranking = _rank({name: columns[name] for name in metrics}, metric, facts.get("min_trades", 0))
    top = [{name: columns[name][row].item() for name in names + metrics} for row in ranking]
    series = _landscape({name: columns[name] for name in names}, values, metric)
    fields = {**facts, "rank_by": metric, "best": top[0] if top else None, "top": top, "series": series}
    if top:
        winner = {name: top[0][name] for name in names}
        series |= _replay(source, winner)
        if winner != facts.get("best"):
            fields["deflated_sharpe"] = None  # It is that of a row which the table no longer has.
    return fields | {"notes": [*facts.get("notes", ()), *series.pop("notes", ())]}


def _rank(columns: Mapping[str, NDArray[Any]], metric: str, min_trades: int) -> list[int]:
    rows = np.ones(columns[metric].size, METRICS)
    rows["trades"] = max(min_trades, 1)  # A column that the table has lost puts no row last.
    with np.errstate(invalid="ignore"):
        for name, column in columns.items():
            rows[name] = column
    return _native.rank(rows.view(np.float64), {"rank_by": metric, "min_trades": min_trades})


def _landscape(
    parameters: Mapping[str, NDArray[Any]], values: NDArray[np.float64], metric: str
) -> dict[str, Any]:
    grid = {}
    places = np.zeros(values.size, np.uint64)
    for name, column in parameters.items():
        levels, choices = np.unique(column.astype(np.float64), return_inverse=True)
        grid[name] = levels
        places = places * np.uint64(levels.size) + choices.astype(np.uint64)
    return cast("dict[str, Any]", _native.landscape(grid, places, values, metric))


def _replay(source: Source | None, winner: Mapping[str, float]) -> dict[str, Any]:
    if source is None or winner.keys() != source.facts["best"].keys():
        return {
            "notes": ["There is no equity curve: only the very table that sweep returned knows its prices."]
        }
    if _checksum(source.bars) != source.checksum:
        return {"notes": ["There is no equity curve: the prices have changed since the sweep."]}
    with source.setup.narrowed(winner, source.facts["start"]).running() as (backtests, request):
        series: dict[str, Any] = backtests.trace(request, source.bars, source.facts["held_from"])["series"]
    return series
