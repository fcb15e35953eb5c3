"""A full disk, an unwritable folder, a closed pipe and Ctrl-C leave earlier output whole, and are named."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import headroom

PROGRAM = Path(headroom.__file__).parent / "bin" / "headroom"
SWEEP = ["sweep", "prices.csv", "--long", "close > sma(n)", "--param", "n=2:60"]
WRITERS = {
    "solution": ["solve", "a.npy", "-o"],
    "report": ["solve", "a.npy", "--report"],
    "rows": [*SWEEP, "-o"],
    "trades": [*SWEEP, "--trades"],
    "equity": [*SWEEP, "--equity"],
}


@pytest.fixture(autouse=True)
def earlier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(1)
    np.save("a.npy", random.normal(size=(80, 80)))
    closes = 100 + random.normal(size=400).cumsum()
    rows = (f"{1_700_000_000 + 60 * bar},{close}\n" for bar, close in enumerate(closes))
    Path("prices.csv").write_text("time,close\n" + "".join(rows))
    Path("out.csv").write_text("earlier")
    Path("out.html").write_text("earlier")
    yield
    assert Path("out.csv").read_text() == Path("out.html").read_text() == "earlier"
    assert not list(tmp_path.glob(".*"))


def run(arguments, **options):
    options.setdefault("stdout", subprocess.DEVNULL)
    return subprocess.run([PROGRAM, *arguments], stderr=subprocess.PIPE, text=True, timeout=60, **options)


def name_for(writer):
    return "out.html" if writer == "report" else "out.csv"


@pytest.mark.parametrize("writer", WRITERS)
def test_a_disk_that_fills(writer):
    result = run(
        [*WRITERS[writer], name_for(writer)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert result.returncode == 3
    assert f"cannot write {name_for(writer)}" in result.stderr


@pytest.mark.parametrize("writer", WRITERS)
def test_a_folder_that_cannot_be_written(writer):
    # Permissions do not bind root, but a file in a folder's place does.
    result = run([*WRITERS[writer], f"a.npy/{name_for(writer)}"])
    assert result.returncode == 2
    assert "cannot write a.npy/out" in result.stderr


@pytest.mark.parametrize("arguments", [["solve", "a.npy"], [*SWEEP, "--json"], ["unlock"]])
def test_a_closed_pipe_and_a_full_standard_output(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed, Path("/dev/full").open("w") as full:
        for output, cause in [(closed, "Broken pipe"), (full, "No space left")]:
            result = run(arguments, stdout=output)
            assert result.returncode == 3
            assert cause in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_a_file_is_open(number):
    # The equity is more than a pipe holds, so the program waits there.
    Path("long.csv").write_text("unix,close\n" + "".join(f"{10**9 + 60 * i},2\n" for i in range(20_000)))
    os.mkfifo("equity.csv")
    command = [PROGRAM, "sweep", "long.csv", "--long", "close > 1", "-o", "out.csv", "--equity", "equity.csv"]
    with (
        subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        ) as process,
        Path("equity.csv").open() as equity,
    ):
        assert equity.read(4) == "time"
        assert list(Path().glob(".*.tmp"))
        process.send_signal(number)
        assert process.wait(60) == -number
        assert "interrupted" in process.stderr.read()
