"""Times whole sweeps from Python, with their default check and their table, and again without the check.

PYTHONPATH=build/python python bench/sweep_calls.py [--device cpu] [--case NAME...]
"""

import argparse
import statistics
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd

import headroom

DAYS = 5000
CROSSINGS = {"long": "ema(n) crosses_above ema(m)", "short": "ema(n) crosses_below ema(m)"}
TURTLE = {
    "long": "close > highest(high, n)[1]",
    "exit_long": "close < lowest(low, m)[1]",
    "stop_loss": "k * atr(20)",
    "risk": "0.2%",
}


def grid(**counts: int) -> dict[str, Any]:
    firsts = {"n": 6, "m": 20}
    return {
        name: range(firsts[name], firsts[name] + count) if name in firsts else np.linspace(1, 4, count)
        for name, count in counts.items()
    }


# The number of symbols and of bars, and the call's keywords.
CASES: dict[str, tuple[int, int, dict[str, Any]]] = {
    "hull": (
        1,
        150_000,
        {"long": "hma3(n) > hma(m)", "short": "hma3(n) < hma(m)", "params": grid(n=1024, m=1024)},
    ),
    "daily": (1, DAYS, CROSSINGS | {"params": grid(n=1024, m=1024)}),
    "bands": (
        1,
        150_000,
        {"long": "close < bb_lower(n, k)", "exit_long": "close > sma(n)", "params": grid(n=400, k=100)},
    ),
    "trailing": (1, 2_000_000, CROSSINGS | {"trailing_stop": "1%", "params": grid(n=25, m=40)}),
    "each": (500, DAYS, CROSSINGS | {"each": True, "params": grid(n=40, m=50)}),
    "turtle": (1, 150_000, TURTLE | {"params": grid(n=256, m=128, k=16)}),
    "rotation": (500, DAYS, {"score": "roc(n)", "hold": range(1, 101), "params": {"n": range(10, 310, 3)}}),
    "pool": (500, DAYS, CROSSINGS | {"pool": True, "params": grid(n=40, m=50)}),
    "permutations": (1, DAYS, CROSSINGS | {"permutations": 1000, "params": grid(n=100, m=100)}),
    "overfitting": (1, DAYS, CROSSINGS | {"pbo": True, "params": grid(n=200, m=500)}),
    "small": (1, 150_000, {"long": "hma3(n) > hma(n)", "short": "hma3(n) < hma(n)", "params": grid(n=200)}),
}


def random_bars(count: int, seed: int) -> pd.DataFrame:
    is_daily = count <= DAYS
    times = pd.date_range("2005", periods=count, freq="D" if is_daily else "min")
    steps = np.random.default_rng(seed).normal(0, 0.005 if is_daily else 0.0004, 4 * count)
    path = 100 * np.exp(steps.cumsum()).reshape(-1, 4)
    return pd.DataFrame(
        {"open": path[:, 0], "high": path.max(1), "low": path.min(1), "close": path[:, 3]}, times
    )


def time_case(name: str, device: str, runs: int) -> None:
    symbols, bars, keywords = CASES[name]
    prices = {f"S{i}": random_bars(bars, i) for i in range(symbols)} if symbols > 1 else random_bars(bars, 42)
    seconds: dict[str, list[float]] = {"sample": [], "off": []}
    for check in ["sample"] + ["sample", "off"] * runs:
        options: dict[str, Any] = keywords | {"check": check, "device": device, "progress": False}
        start = time.perf_counter()
        table = headroom.sweep(prices, fee="0.045%", **options)
        seconds[check].append(time.perf_counter() - start)
    whole, unchecked = statistics.median(seconds["sample"][1:]), statistics.median(seconds["off"])
    work = len(table) * bars * (1 if keywords.get("each") else symbols)
    print(f"{name:13}{len(table):8} rows {whole:7.3f} s {work / whole:8.2g} combination-bars/s;", end=" ")
    print(f"unchecked {unchecked:.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(never took a position|more warnings)")
    for name in arguments.case:
        time_case(name, arguments.device, arguments.runs)


if __name__ == "__main__":
    main()
