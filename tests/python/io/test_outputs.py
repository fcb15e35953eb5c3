"""Every flag that names a file to write treats standard output and protected files alike."""

import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import headroom
from support import random_walk

PROGRAM = Path(headroom.__file__).parent / "bin" / "headroom"
CPU = ["--device", "cpu"]
SWEEP = ["sweep", "prices.csv", *CPU, "--long", "close > sma(n)", "--param", "n=2:9"]
WRITERS = {
    "x.csv": ["solve", "a.npy", *CPU, "-o"],
    "rows.csv": [*SWEEP, "-o"],
    "trades.csv": [*SWEEP, "--trades"],
    "equity.csv": [*SWEEP, "--equity"],
    "out.safetensors": ["attend", "batch", *CPU, "-o"],
}
TIMED_WRITERS = {
    "page.html": ["solve", "a.npy", *CPU, "--report"],
    "1.shard": [*SWEEP, "--shard", "1/1", "-o"],
    "probe.json": ["probe", *CPU, "--save"],
}


def write_batch(tokens):
    size = tokens * 16 * 4
    header = {
        name: {"dtype": "F32", "shape": [1, tokens, 1, 16], "data_offsets": [i * size, (i + 1) * size]}
        for i, name in enumerate("qkv")
    }
    text = json.dumps(header).encode().ljust(512)
    Path("batch").write_bytes(struct.pack("<Q", len(text)) + text + np.ones(3 * size // 4, "f4").tobytes())


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.eye(5) + 1)
    rows = (f"{1_700_000_000 + 60 * bar},{close}\n" for bar, close in enumerate(random_walk(100)))
    Path("prices.csv").write_text("time,close\n" + "".join(rows))
    write_batch(8)


def run(*arguments, stdout=subprocess.PIPE):
    return subprocess.run([PROGRAM, *arguments], stdout=stdout, stderr=subprocess.PIPE, timeout=60)


@pytest.mark.parametrize("name", WRITERS)
def test_standard_output_holds_the_file_alone_and_is_added_to(name):
    summary = run(*WRITERS[name], name).stdout
    Path("log").write_bytes(b"earlier\n")
    for spelling in "-", "/dev/stdout", "/dev/fd/1":
        with Path("log").open("ab") as log:
            result = run(*WRITERS[name], spelling, stdout=log)
        assert result.returncode == 0
        assert summary.split()[0] in result.stderr
    assert Path("log").read_bytes() == b"earlier\n" + 3 * Path(name).read_bytes()
    assert not Path("-").exists()


def test_a_page_and_a_shard_go_down_a_pipe():
    page = run(*TIMED_WRITERS["page.html"], "-").stdout.strip().lower()
    assert page.startswith(b"<!doctype html>")
    assert page.endswith(b"</html>")
    Path("1.shard").write_bytes(run(*TIMED_WRITERS["1.shard"], "-").stdout)
    assert run("merge", "1.shard", "-o", "-").stdout == run(*SWEEP, "-o", "-").stdout != b""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(([*words, "-", "--json"], b"cannot both") for words in (WRITERS | TIMED_WRITERS).values()),
        ([*SWEEP, "-o", "-", "--trades", "/dev/stdout"], b"cannot both"),
        ([*SWEEP, "--resume", "-"], b"cannot be a checkpoint"),
    ],
)
def test_standard_output_has_one_writer(arguments, cause):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (2, b"")
    assert cause in result.stderr


@pytest.mark.parametrize("name", WRITERS | TIMED_WRITERS)
def test_a_read_only_file_is_refused_before_any_input_is_read(name):
    for path in list(Path().iterdir()):
        path.write_text("damaged")
    Path(name).write_text("earlier")
    Path(name).chmod(0o444)
    result = run(*(WRITERS | TIMED_WRITERS)[name], name)
    assert (result.returncode, result.stdout) == (2, b"")
    assert f"cannot write {name}: the file is read-only" in result.stderr.decode()
    assert Path(name).read_text() == "earlier"


def test_a_batch_cut_short_during_attend():
    write_batch(30_000)
    with subprocess.Popen([PROGRAM, *WRITERS["out.safetensors"], "out"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and "/batch\n" not in Path(f"/proc/{process.pid}/maps").read_text():
            pass
        os.truncate("batch", 4096)
        assert b"batch: the file was cut short" in process.stderr.read()
    assert process.returncode == 2
    assert not Path("out").exists()
