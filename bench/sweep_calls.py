"""Times the permutation test and the probability of overfitting, as whole calls with their check and table.

PYTHONPATH=build/python python bench/sweep_luck.py [--device cpu] [--permutations 1000]
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd

import headroom

DAYS = 5000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--permutations", type=int, default=1000)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*never took a position")
    steps = np.random.default_rng(42).normal(0.0003, 0.01, DAYS)
    close = pd.Series(100 * np.exp(steps.cumsum()), pd.bdate_range("2005", periods=DAYS))

    def time_one(short_lengths: int, long_lengths: int, **luck: Any) -> None:
        params = {"n": range(2, 2 + short_lengths), "m": range(20, 20 + long_lengths)}
        start = time.perf_counter()
        table = headroom.sweep(close, long="ema(n) > ema(m)", params=params, device=arguments.device, **luck)
        print(f"{len(table)} combinations, {luck or 'the sweep alone'}: {time.perf_counter() - start:.3g} s")

    time_one(2, 2)
    time_one(100, 100)
    time_one(100, 100, permutations=arguments.permutations)
    time_one(200, 500)
    time_one(200, 500, pbo=True)


if __name__ == "__main__":
    main()
