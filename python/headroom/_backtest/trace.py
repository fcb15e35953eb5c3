"""One backtest in full, and the walk-forward test."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from headroom import _native
from headroom._arrays.tracers import eagerly
from headroom._backtest.backtests import Options, Setup
from headroom._backtest.bars import Bars
from headroom._backtest.inputs import gather
from headroom._backtest.prices import times_of
from headroom._errors import warn
from headroom._extras import require
from headroom._reported import Reported

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import Unpack

_TRADE_COLUMNS = ["side", "entry_time", "entry_price", "exit_time", "exit_price", "exit", "pnl_pct"]


@dataclass(frozen=True)
class Trace(Reported):
    """Times are in the prices' own zone or naive, or the numbers of the bars where there are none."""

    _command = "trace"

    trades: "pd.DataFrame"
    """A row a trade. The last may still be open, and is then valued at the last close."""
    equity: "pd.DataFrame"
    """The position and the equity at each close."""
    metrics: dict[str, float]
    _series: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def _report_fields(self) -> dict[str, Any]:
        return {"metrics": self.metrics, "series": self._series}


@dataclass(frozen=True)
class WalkForward(Reported):
    _command = "sweep"

    folds: "pd.DataFrame"
    """Each test window, its return, and the winner of the training window before it."""
    out_of_sample: Trace
    """One account through all the test windows."""
    buy_and_hold: dict[str, float]
    attrs: dict[str, Any]
    _folds: tuple[Any, ...] = field(default=(), repr=False, compare=False)

    def _report_fields(self) -> dict[str, Any]:
        return self.attrs | {
            "out_of_sample": self.out_of_sample.metrics,
            "buy_and_hold": self.buy_and_hold,
            "folds": self._folds,
            "series": self.out_of_sample._series,
        }


@eagerly
def trace(prices: Any, strategy: str | None = None, **options: "Unpack[Options]") -> Trace:
    """The trades and the equity curve of one combination. The arguments are those of `sweep`."""
    require("pandas", "trace", "pandas")
    setup, bars = Setup(strategy, options), gather(prices, options)
    with setup.running() as (backtests, request):
        return _trace_of(backtests.trace(request, bars), bars)


@eagerly
def walk_forward(
    prices: Any,
    strategy: str | None = None,
    *,
    windows: int | str | tuple[int | str | timedelta, int | str | timedelta] = 5,
    expanding: bool = False,
    **options: "Unpack[Options]",
) -> WalkForward:
    """Sweep each training window, and trade its winner by `rank_by` in the test window that follows.

    Args:
        windows: The number of test windows, each a third as long as the first training window; or the
            lengths of both, in bars as (5000, 1000) or in time as ("60d", "15d") or two timedeltas.
        expanding: Whether every training window starts at the first bar.

    The other arguments are those of `sweep`.
    """
    pandas = require("pandas", "walk_forward", "pandas")
    setup, bars = Setup(strategy, options), gather(prices, options)
    lengths = ":".join(map(_length_text, windows)) if isinstance(windows, tuple | list) else str(windows)
    with setup.running() as (backtests, request):
        edges, joined, facts, warnings = backtests.walk_forward(request, bars, lengths, expanding)
    for warning in warnings:
        warn(warning)
    folds, held, *_ = map(facts.pop, ["folds", "buy_and_hold", "out_of_sample", "best"])
    times = times_of(bars)
    names = "train_start", "test_start", "test_end"
    columns: dict[str, Any] = {name: times[np.array(edges)[:, i]] for i, name in enumerate(names)}
    columns["test_return"] = [fold["test_return"] for fold in folds]
    winners = pandas.DataFrame([fold["best"] for fold in folds])
    table = pandas.DataFrame(columns).join(
        winners.rename(columns={name: f"train_{name}" for name in _native.METRICS})
    )
    facts |= {"notes": list(bars.notes)}
    return WalkForward(table, _trace_of(joined, bars), held, facts, folds)


def _length_text(length: int | str | timedelta) -> str:
    return f"{length.total_seconds():.15g}s" if isinstance(length, timedelta) else str(length)


def _trace_of(fields: dict[str, Any], bars: Bars) -> Trace:
    import pandas as pd

    times = times_of(bars)
    trades = pd.DataFrame(fields["trades"], columns=[*_TRADE_COLUMNS, "size", "symbol"])
    # Without trades, pandas cannot tell that these columns are numbers.
    trades = trades.astype(dict.fromkeys(["entry_price", "exit_price", "pnl_pct", "size"], float))
    symbols = trades.pop("symbol")
    if bars.members:
        trades.insert(0, "symbol", [bars.members[index].name for index in symbols])
    if not fields["is_sized"]:
        del trades["size"]
    for name in "entry_time", "exit_time":
        trades[name] = times[trades[name].to_numpy(np.int64)]
    covered = times[fields["first_bar"] :][: fields["equity"].size]
    equity = pd.DataFrame({name: fields[name] for name in ("position", "equity")}, covered)
    return Trace(trades, equity, fields["metrics"], fields["series"])
