"""The usual mistakes of a new user lose nothing, and get a message that says what to do."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import headroom

PROGRAM = Path(headroom.__file__).parent / "bin" / "headroom"
CLOSES = 100 + np.random.default_rng(1).normal(size=400).cumsum()
RULE = "close > sma(5)"


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.eye(3) + 1)
    np.save("b.npy", np.arange(3.0))
    Path("link.npy").symlink_to("a.npy")
    Path("batch.safetensors").write_text("never read")
    rows = (f"{1_700_000_000 + 86_400 * bar},{close}\n" for bar, close in enumerate(CLOSES))
    Path("prices.csv").write_text("time,close\n" + "".join(rows))


def run(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=False)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("solve a.npy -o ./a.npy", "would replace the matrix"),
        ("solve link.npy -o a.npy", "would replace the matrix"),
        ("solve a.npy b.npy -o b.npy", "would replace the right-hand sides"),
        ("attend batch.safetensors -o batch.safetensors", "would replace the batch"),
        ("attend batch.safetensors -o out.npy", "attend writes a .safetensors file"),
        ("sweep prices.csv --long close>1 --resume part -o part", "would replace the checkpoint"),
        ("sweep prices.csv --long close>1 --walk-forward 6m:1m", "m is minutes"),
        ("slove a.npy", "unknown command 'slove'"),
    ],
)
def test_a_refused_command_changes_no_file(line, says):
    before = contents()
    outcome = run(*line.split())
    assert outcome.returncode == 2
    assert says in outcome.stderr
    assert contents() == before


def test_help_shows_values_but_not_the_parsers_rules():
    text = run("sweep", "--help").stdout
    for shown in "--fill {close,next-open}", "--param TEXT ...", "--top INT ", "--shard I/N ":
        assert shown in text
    assert "Excludes" not in text


def test_payoff_neither_offers_nor_silently_drops_the_flags_of_clusters():
    assert "--shard" not in run("payoff", "sweep", "--help").stdout
    outcome = run("payoff", "sweep", "prices.csv", "--long", RULE, "--shard", "1/2", "--budget", "0.05")
    assert outcome.returncode == 0
    assert "the whole sweep on one device" in outcome.stderr


def test_one_combination_is_singular():
    text = run("sweep", "prices.csv", "--long", RULE).stdout
    assert "1 combination," in text
    assert "1 trial " in text


@pytest.mark.parametrize(
    ("keywords", "error", "says"),
    [
        ({"long": RULE, "filetz": "Asia/Tokyo"}, TypeError, "did you mean 'file_tz'"),
        ({"long": RULE, "walk_forward": 5}, TypeError, "call headroom.walk_forward"),
        ({"long": RULE, "stoploss": 0.02}, TypeError, "did you mean 'stop_loss'"),
        ({"long": "close > sma(n)", "n": [5]}, TypeError, "write params={'n'"),
        ({"long": RULE, "check": True}, headroom.InputError, "such as 'sample'"),
        ({"long": CLOSES > 100}, headroom.InputError, "such as 'close > sma"),
        ({"strategy": RULE}, headroom.InputError, "write long='close > sma"),
    ],
)
def test_sweep_says_what_to_write(keywords, error, says):
    with pytest.raises(error, match=says):
        headroom.sweep(CLOSES, as_frame=False, **keywords)


def test_solve_names_the_wrong_argument():
    with pytest.raises(TypeError, match=r"a must be an array of numbers, not 'a\.npy'"):
        headroom.solve("a.npy", np.ones(3))
    with pytest.raises(headroom.InputError, match=r"factor is one of .*'fp32'.*, not .*float32"):
        headroom.solve(np.eye(3), np.ones(3), factor=np.float32)
    with pytest.raises(headroom.InputError, match="refine is one of"):
        headroom.factorize(np.eye(3), refine=True)


def test_payoff_names_the_wrong_argument():
    with pytest.raises(headroom.InputError, match="budget is a number of seconds"):
        headroom.payoff("solve", budget="20s")
    with pytest.raises(headroom.InputError, match="dense factors only"):
        headroom.payoff("solve", pytest.importorskip("scipy.sparse").eye(3))
