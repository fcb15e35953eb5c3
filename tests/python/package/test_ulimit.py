"""Under any limit on memory a job answers, or ends with a message about memory."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

import headroom
from support import random_walk, run_python

PROGRAM = Path(headroom.__file__).parent / "bin" / "headroom"
LIMITS = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}
COMMANDS = {
    "small": ["solve", "small.npy"],
    "zip": ["solve", "small.npz"],
    "dense": ["solve", "dense.npy"],
    "sparse": ["solve", "band.mtx", "--storage", "sparse"],
    "sweep": ["sweep", "prices.csv", "--long", "close > sma(n)", "--param", "n=2:60"],
}

JOBS = """
import concurrent.futures, resource, sys, numpy as np
kind, field, room = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
a = np.eye(520) + 1
b, q = a.sum(axis=1), np.ones((600, 2, 16), "f4")
pool = concurrent.futures.ThreadPoolExecutor(3)
used = 1024 * int(open("/proc/self/status").read().split(field)[1].split()[0])
resource.setrlimit(kind, (used + room, used + room))
import headroom
options = {"device": "cpu", "threads": 4}
def solve():
    return headroom.solve(a, b, **options)
for job in (
    lambda: headroom.attend(q, q, q, [0, 600], **options),
    solve,
    lambda: headroom.solve(np.broadcast_to(a[:9, :9], (500, 9, 9)), np.full(9, 10.0), **options),
    lambda: np.array([each.result() for each in [pool.submit(solve) for _ in range(6)]]),
):
    try:
        print(np.abs(job() - 1).max() < 1e-5)
    except MemoryError:
        print("memory")
    except headroom.MachineError as error:
        print("memory" if "memory" in str(error) else error)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ulimit")
    np.save(folder / "small.npy", np.eye(5) + 1)
    np.savez_compressed(folder / "small.npz", np.eye(5) + 1)
    np.save(folder / "dense.npy", np.random.default_rng(0).normal(size=(700, 700)))
    entries = [f"{i} {i} 4\n{i} {i % 6000 + 1} -1\n" for i in range(1, 6001)]
    banner = "%%MatrixMarket matrix coordinate real general\n6000 6000 12000\n"
    (folder / "band.mtx").write_text(banner + "".join(entries))
    rows = (f"{1_700_000_000 + 60 * bar},{close}\n" for bar, close in enumerate(random_walk(5000)))
    (folder / "prices.csv").write_text("time,close\n" + "".join(rows))
    return folder


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command(folder, command, limit, threads):
    for megabytes in 100, 140, 180, 220, 300, 450, 900:
        result = subprocess.run(
            [PROGRAM, *COMMANDS[command], "--device", "cpu"],
            cwd=folder,
            env={**os.environ, "OMP_NUM_THREADS": str(threads)},
            preexec_fn=lambda size=megabytes * 10**6: resource.setrlimit(LIMITS[limit], (size, size)),
            capture_output=True,
            text=True,
            timeout=60,
        )
        if megabytes >= 300 or result.returncode == 0:
            assert result.returncode == 0, result.stderr
        else:
            assert result.returncode == 3, result.stderr
            assert "too little memory" in result.stderr


@pytest.mark.parametrize(("limit", "field"), [("-v", "VmSize:"), ("-d", "VmData:")])
@pytest.mark.parametrize(("megabytes", "solves"), [(130, "memory"), (480, "True"), (1500, "True")])
def test_python(limit, field, megabytes, solves):
    printed = run_python("-c", JOBS, str(LIMITS[limit]), field, str(megabytes * 10**6)).stdout
    # Small systems need no BLAS.
    assert printed.split() == ["True", solves, "True", solves]
