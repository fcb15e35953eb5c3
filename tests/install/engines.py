"""A user's script: it sees only the installed package. Arguments name the checks to run."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import headroom

PACKAGE = Path(headroom.__file__).parent


def solve():
    a = np.random.default_rng(1).standard_normal((600, 600))
    assert np.abs(headroom.solve(a, a.sum(axis=1)) - 1).max() <= 1e-9


def sweep():
    # The rule buys at 4 and sells at 6.
    table = headroom.sweep(np.array([3.0, 2, 4, 8, 6, 5]), long="close > wma(n)", params={"n": [2]})
    assert abs(table["total_return"].iloc[0] - 0.5) <= 1e-12


def attend():
    q, k, v = np.random.default_rng(2).standard_normal((3, 40, 1, 64), dtype=np.float32)
    offsets = np.array([0, 40], dtype=np.int32)
    weights = np.exp(q[:, 0].astype(float) @ k[:, 0].T / 8)
    expected = weights @ v[:, 0] / weights.sum(axis=1, keepdims=True)
    assert np.abs(headroom.attend(q, k, v, offsets, offsets)[:, 0] - expected).max() <= 1e-5


def command():
    program = Path(sys.executable).with_name("headroom")
    np.save("a.npy", np.array([[2.0, 1], [1, 3]]))
    report = json.loads(subprocess.check_output([program, "solve", "a.npy", "--json"]))
    assert report["n"] == 2
    assert report["check"]["passed"]
    np.savez_compressed("a.npz", np.eye(3))  # A zip, which needs the module that links libarchive.
    assert json.loads(subprocess.check_output([program, "solve", "a.npz", "--json"]))["n"] == 3
    assert subprocess.run([program, "solve", "absent.npy"], capture_output=True).returncode == 2


def libraries():
    """A repaired wheel takes only the C and C++ run times and zlib from the system, and carries no CUDA."""
    allowed = ("libc.", "libm.", "libdl.", "libpthread.", "librt.", "libstdc++.", "libgcc_s.", "libz.")
    (archive,) = PACKAGE.rglob("libheadroom_archive.so")
    for binary in (PACKAGE / "bin" / "headroom", archive, *PACKAGE.glob("_native*.so")):
        for line in subprocess.check_output(["ldd", binary], text=True).splitlines():
            if "=>" in line and str(PACKAGE) not in line:
                assert line.strip().startswith(allowed), line
    assert not list(PACKAGE.with_suffix(".libs").glob("libcu*"))


if __name__ == "__main__":
    assert PACKAGE.is_relative_to(sys.prefix), PACKAGE
    assert (PACKAGE / "py.typed").exists()
    assert "def gpu_count() -> int" in (PACKAGE / "_native.pyi").read_text()
    for name in sys.argv[1:]:
        globals()[name]()
        print(f"{name}: passed")
