"""Times a Turtle grid and a grid of rotations beside vectorbt on a part of each, and compares the results.

    python bench/strategy_peers.py [--threads N]

Headroom is timed for the whole call, with its check and its table, and again without the check. vectorbt is
timed from the prices to the returns, after a warm-up that compiles it.
"""

import argparse
import itertools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import talib
import vectorbt
from numpy.typing import NDArray

import headroom

FEE = 0.0005
Rows = list[tuple[Any, ...]]


def random_bars(times: pd.DatetimeIndex, volatility: float, seed: int) -> pd.DataFrame:
    steps = np.random.default_rng(seed).normal(0, volatility / 2, 4 * len(times))
    path = 100 * np.exp(steps.cumsum()).reshape(-1, 4)
    columns = {"open": path[:, 0], "high": path.max(1), "low": path.min(1), "close": path[:, 3]}
    return pd.DataFrame(columns, times)


def turtles(bars: pd.DataFrame, rows: Rows) -> NDArray[np.float64]:
    close, atr = bars.close, talib.ATR(bars.high, bars.low, bars.close, 20)
    tops = {n: close > bars.high.rolling(n).max().shift() for n in {row[0] for row in rows}}
    bottoms = {m: close < bars.low.rolling(m).min().shift() for m in {row[1] for row in rows}}
    stops = np.column_stack([k * atr / close for *_, k in rows])
    peer = vectorbt.Portfolio.from_signals(
        close,
        np.column_stack([tops[n] for n, *_ in rows]),
        np.column_stack([bottoms[m] for _, m, _ in rows]),
        open=bars.open,
        high=bars.high,
        low=bars.low,
        size=np.minimum(0.002 / stops, 1),
        size_type="percent",
        sl_stop=stops,
        stop_entry_price="fillprice",
        stop_exit_price="stopmarket",
        fees=FEE,
        freq="1min",
        init_cash=1e40,
    )
    return np.asarray(peer.total_return())


def rotations(close: pd.DataFrame, rows: Rows) -> NDArray[np.float64]:
    firsts = ~pd.DatetimeIndex(close.index).to_period("M").duplicated()
    returns = []
    for n, places in rows:
        ranks = close.pct_change(n)[firsts].rank(axis=1, ascending=False)
        weights = ((ranks <= places) / places).reindex(close.index)
        peer = vectorbt.Portfolio.from_orders(
            close, weights, "targetpercent", group_by=True, cash_sharing=True, call_seq="auto", freq="1D"
        )
        returns.append(peer.total_return())
    return np.array(returns)


def compare(
    title: str, sweep: Callable[..., pd.DataFrame], peer: Callable[[Rows], NDArray[np.float64]], part: Rows
) -> bool:
    peer(part[:2])
    start = time.perf_counter()
    expected = peer(part)
    peer_rate = len(part) / (time.perf_counter() - start)
    print(f"{title}\n  vectorbt {vectorbt.__version__}: {peer_rate:.3g} rows/s on {len(part)} rows")
    for check in "sample", "off":
        start = time.perf_counter()
        table = sweep(check=check)
        seconds = time.perf_counter() - start
        ratio = len(table) / seconds / peer_rate
        print(f"  headroom, check {check}: {len(table)} rows in {seconds:.3g} s, {ratio:.0f}x")
    error = np.max(np.abs(table.total_return[part].to_numpy() - expected) / np.maximum(1, np.abs(expected)))
    print(f"  largest difference: {error:.1e}")
    return bool(error <= 1e-8)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    common: dict[str, Any] = {"threads": parser.parse_args().threads, "device": "cpu", "fill": "close"}

    bars = random_bars(pd.date_range("2024", periods=150_000, freq="min"), 0.0008, 42)
    grid = {"n": range(30, 430, 10), "m": range(5, 205, 5), "k": np.arange(3, 7, 0.25)}
    turtle: dict[str, Any] = {
        "long": "close > highest(high, n)[1]",
        "exit_long": "close < lowest(low, m)[1]",
        "stop_loss": "k * atr(20)",
        "risk": "0.2%",
        "reenter": True,
    }
    agrees = compare(
        "Turtle, 150,000 bars",
        lambda **check: headroom.sweep(bars, **turtle, params=grid, fee=FEE, **common, **check),
        lambda rows: turtles(bars, rows),
        list(itertools.product(grid["n"][::8], grid["m"][::8], grid["k"][::4])),
    )

    days = pd.bdate_range("2005", periods=5000)
    symbols = {f"S{i}": random_bars(days, 0.02, i) for i in range(500)}
    close = pd.DataFrame({name: own.close for name, own in symbols.items()})
    lengths, places = range(10, 310, 3), range(1, 101)
    agrees &= compare(
        "Rotation, 500 symbols x 5,000 days",
        lambda **check: headroom.sweep(
            symbols, score="roc(n)", hold=places, params={"n": lengths}, **common, **check
        ),
        lambda rows: rotations(close, rows),
        list(itertools.product(lengths[::33], places[4::30])),
    )
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
