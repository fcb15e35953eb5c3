"""Headroom as a guest in a Python process: imports, threads, signals and forks."""

import ast
import io
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import headroom
from support import random_walk, run_python

EXAMPLES = Path(__file__).parents[3] / "examples"

# Each would run for many seconds on any machine.
LONG_CALLS = {
    "solve": lambda **options: headroom.solve(
        np.broadcast_to(np.eye(500) + 1, (20_000, 500, 500)), np.ones(500), **options
    ),
    "sweep": lambda **options: headroom.sweep(
        random_walk(1_000_000), long="wma(n) > wma(m)", params={"n": "2:500", "m": "2:500"}, **options
    ),
    "attend": lambda **options: headroom.attend(*np.ones((3, 300_000, 1, 32), "f4"), [0, 300_000], **options),
}

SHARED_PROCESS = """
import numpy as np, scipy.linalg, torch, headroom
a = np.random.default_rng(0).standard_normal((600, 600))
b, q = a.sum(axis=1), torch.ones(300, 2, 16)
for _ in range(2):
    for solve in headroom.solve, np.linalg.solve, scipy.linalg.solve:
        assert np.abs(solve(a, b) - 1).max() <= 1e-9
    assert (torch.linalg.solve(torch.tensor(a), torch.tensor(b)) - 1).abs().max() <= 1e-9
    assert (headroom.attend(q, q, q, [0, 300]) - 1).abs().max() <= 1e-6
    assert headroom.sweep(np.arange(1, 99), long="close > wma(3)", as_frame=False)["total_return"] > 0
"""


class StopError(Exception):
    pass


def run_until(engine, stop):
    def listen(share):
        if stop(share):
            raise StopError

    with pytest.raises(StopError):
        LONG_CALLS[engine](device="cpu", threads=1, progress=listen)


@pytest.mark.parametrize(
    "order",
    ["headroom, scipy.linalg, torch", "scipy.linalg, headroom, torch", "torch, scipy.linalg, headroom"],
)
def test_shares_a_process_in_any_order(torch, order):
    run_python("-c", f"import {order}\n{SHARED_PROCESS}")


def test_needs_only_numpy():
    program = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "pyarrow", "scipy", "torch"]))
import numpy as np, headroom
assert headroom.solve([[2]], [4]) == 2
assert headroom.attend(*np.ones((3, 1, 1, 1), "f4"), [0, 1]) == 1
assert headroom.sweep([1, 2, 4], long="close > 0", as_frame=False)["total_return"] == 3
try:
    headroom.sweep([1, 2, 4], long="close > 0")
except ImportError as error:
    print(error)
"""
    assert "pip install pandas" in run_python("-c", program).stdout


def test_the_stub_names_what_the_extension_has():
    stub = ast.parse(Path(headroom.__file__).with_name("_native.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    assert declared == {name for name, value in vars(headroom._native).items() if callable(value)}


def test_a_forked_child_can_use_threads():
    program = """
import multiprocessing, numpy as np, headroom
def job(n):
    return headroom.solve(np.eye(n), np.ones(n), device="cpu", threads=2).sum()
job(600)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(job, [600]).get(60))
"""
    assert float(run_python("-c", program).stdout) == 600


FORK_BESIDE = """
import os, signal, sys, threading, time, numpy as np, scipy.sparse, headroom
options = {"device": "cpu", "threads": 2}
dense = np.random.default_rng(0).normal(size=(700, 700))
line = scipy.sparse.diags([-1.0, 3.0, -1.0], [-1, 0, 1], shape=(80, 80))
sparse = scipy.sparse.kronsum(line, line, "csr")
shared = headroom.factorize(dense, **options)
job = {
    "dense": lambda: headroom.solve(dense, dense.sum(axis=1), **options),
    "sparse": lambda: headroom.solve(sparse, sparse @ np.ones(6400), **options),
    "shared": lambda: shared.solve(np.outer(dense.sum(axis=1), np.ones(200))),
}[sys.argv[1]]
errors, stop = [], threading.Event()
def loop():
    while not stop.is_set():
        errors.append(np.abs(job() - 1).max())
thread = threading.Thread(target=loop, daemon=True)
thread.start()
for turn in range(6):
    time.sleep(0.011 * turn)
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(int(not np.abs(job() - 1).max() < 1e-8))
    assert os.wait()[1] == 0
stop.set()
thread.join()
assert max(errors) < 1e-8
"""


@pytest.mark.parametrize("job", ["dense", "sparse", "shared"])
def test_a_fork_beside_a_solve(job):
    pytest.importorskip("scipy")
    run_python("-c", FORK_BESIDE, job)


@pytest.mark.parametrize("engine", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(engine):
    shares = []

    def listen(share):
        shares.append(share)
        if len(shares) == 1:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        LONG_CALLS[engine](device="cpu", threads=1, progress=listen)
    signal.signal(signal.SIGINT, handler)
    assert shares[-1] <= 0.5


@pytest.mark.parametrize("engine", LONG_CALLS)
def test_other_threads_run_meanwhile(engine):
    started, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: started.wait(60) and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a release of the GIL lets the thread run.
    try:
        thread.start()
        run_until(engine, lambda _: started.set() or ran.is_set())
    finally:
        sys.setswitchinterval(interval)


def test_progress_rises_to_one():
    shares = []
    run_until("solve", lambda share: shares.append(share) or len(shares) == 3)
    assert 0 <= shares[0] < shares[1] < shares[2] < 1
    headroom.solve([[1]], [1], progress=shares.append)
    assert shares[-1] == 1


@pytest.mark.parametrize(("is_terminal", "progress", "shown"), [(1, None, 1), (0, None, 0), (1, False, 0)])
def test_progress_is_shown_on_a_terminal_only(monkeypatch, is_terminal, progress, shown):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)

    def stop(*_):
        if screen.getvalue() or not shown:
            raise StopError
        signal.setitimer(signal.ITIMER_REAL, 0.2)

    handler = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, 1)
    with pytest.raises(StopError):
        LONG_CALLS["solve"](device="cpu", threads=1, progress=progress)
    signal.signal(signal.SIGALRM, handler)
    assert screen.getvalue().startswith("\rsolving") == screen.getvalue().endswith(" \r") == shown


@pytest.mark.parametrize(
    ("engine", "needs", "says"),
    [
        ("solve", "numpy", "backward error"),
        ("sweep", "pandas", "best"),
        ("attend", "torch", "passed"),
        ("gaussian_process", "torch", "noise 0.1"),
    ],
)
def test_examples_run(engine, needs, says):
    pytest.importorskip(needs)
    assert says in run_python(EXAMPLES / f"{engine}.py").stdout


@pytest.mark.parametrize("option", [{"device": None}, {"threads": 2.5}])
def test_an_option_of_the_wrong_type_is_named(option):
    with pytest.raises(TypeError, match=r"device must be .* and threads an int"):
        headroom.solve([[1.0]], [1.0], **option)
