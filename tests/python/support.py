import itertools
import subprocess
import sys

import numpy as np

import headroom

# About 50 ms of a GPU's clock.
DELAY_CYCLES = 100_000_000


def random_system(shape_a, shape_b, dtype=np.float64, seed=0):
    """The matrix is well conditioned, so that answers can be compared closely."""
    rng = np.random.default_rng(seed)

    def draw(shape):
        values = rng.standard_normal(shape)
        return values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values

    n = shape_a[-1]
    a = (draw(shape_a) + 4 * np.sqrt(n) * np.eye(n))[..., rng.permutation(n), :]
    return np.ascontiguousarray(a, dtype), draw(shape_b).astype(dtype)


def assert_close(actual, expected, tolerance=1e-12):
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype
    assert np.abs(actual - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0)


def random_walk(bars, seed=0):
    return 100 * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, 0.004, bars)))


def random_bars(bars, seed=0):
    """Hourly, with opens that gap."""
    import pandas as pd

    close = random_walk(bars, seed)
    gap, up, down = np.random.default_rng(seed + 1).normal(0, 0.002, (3, close.size))
    opens = np.concatenate([close[:1], close[:-1]]) * np.exp(gap)
    columns = {
        "open": opens,
        "high": np.maximum(opens, close) * np.exp(np.abs(up)),
        "low": np.minimum(opens, close) * np.exp(-np.abs(down)),
        "close": close,
    }
    return pd.DataFrame(columns, pd.date_range("2024-02-20", periods=close.size, freq="h", tz="UTC"))


def offsets_of(lengths):
    return [0, *itertools.accumulate(lengths)]


def half_batch():
    qkv = np.random.default_rng(0).standard_normal((3, 200, 2, 64)).astype(np.float16)
    offsets = np.array([0, 20, 200])
    return qkv, offsets, headroom.attend(*qkv, offsets, check=True, device="cpu")


def run_python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result
