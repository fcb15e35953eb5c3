"""A sweep's table, as the object from which its page is drawn."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from headroom import _native
from headroom._backtest.sources import (
    Source,
    attrs_key,
    best_rows,
    columns_of,
    flattened,
    ranked_column,
    source_in,
    unpacked,
)

# These are about the sweep's winner, and say nothing of another row.
_OF_THE_WINNER = ("deflated_sharpe", "verdict", "edge", "p_value", "shuffled_bests", "pbo")


def is_sweep_table(table: Any) -> bool:
    names = table.dtype.names if isinstance(table, np.ndarray) else getattr(table, "columns", None)
    return names is not None and any(name in _native.METRICS for name in names)


def sweep_fields(table: Any) -> dict[str, Any]:
    if isinstance(table, np.ndarray) or "symbol" not in (flat := flattened(table)):
        return _fields(*unpacked(table))
    symbols = []
    for symbol, rows in flat.groupby("symbol", sort=False):
        facts = table.attrs.get("symbols", {}).get(attrs_key(symbol), {})
        symbols.append({"symbol": symbol, **_fields(columns_of(rows), facts, source_in(facts))})
    checks = [symbol["check"] for symbol in symbols if "check" in symbol]
    return {
        "check": {"passed": all(check["passed"] for check in checks)} if checks else None,
        "symbols": symbols,
    }


def _fields(
    columns: dict[str, NDArray[Any]], facts: Mapping[str, Any], source: Source | None
) -> dict[str, Any]:
    metric = facts.get("rank_by", "total_return")
    values = np.ascontiguousarray(ranked_column(columns, facts), np.float64)
    metrics = [name for name in (*_native.METRICS, "plateau") if name in columns]
    names = [name for name in facts.get("best", columns) if name in columns and name not in metrics]
    ranking = best_rows(columns, facts)
    top = [{name: columns[name][row].item() for name in names + metrics} for row in ranking]
    series = _landscape({name: columns[name] for name in names}, values, metric)
    fields = {**facts, "rank_by": metric, "best": top[0] if top else None, "top": top, "series": series}
    if top:
        winner = {name: top[0][name] for name in names}
        series |= _replay(source, winner)
    if facts.get("best") is not None and (not top or winner != facts["best"]):
        fields |= dict.fromkeys(_OF_THE_WINNER)
        series.setdefault("notes", []).append(
            "The tests of luck are left out: the sweep's winner is not in this table, or lacks a parameter."
        )
    return fields | {"notes": [*facts.get("notes", ()), *series.pop("notes", ())]}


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
            "notes": [
                "There is no equity curve: this table no longer knows its prices or all its parameters."
            ]
        }
    if source.has_changed():
        return {"notes": ["There is no equity curve: the prices have changed since the sweep."]}
    with source.setup.narrowed(winner, source.facts["start"]).running() as (backtests, request):
        series: dict[str, Any] = backtests.trace(request, source.bars, source.facts["held_from"])["series"]
    return series
