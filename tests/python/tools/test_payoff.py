import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import headroom

FIXTURES = Path(__file__).parents[2] / "fixtures"
QUICK = {"budget": 0.3, "device": "cpu"}


def command(*words):
    return subprocess.run(
        [sys.executable, "-m", "headroom", *map(str, words)], capture_output=True, text=True, check=False
    )


def payoff_json(*words):
    outcome = command("payoff", *words, "--json")
    assert outcome.returncode == 0, outcome.stderr
    return json.loads(outcome.stdout)


def closes(bars=3000):
    return 100 * np.exp(np.cumsum(np.random.default_rng(1).normal(0, 0.01, bars)))


@pytest.mark.parametrize("engine", ["solve", "sweep", "attend"])
def test_generated_jobs_give_the_documented_object(engine, device):
    found = payoff_json(engine, "--budget", "0.3s", "--device", device)
    sample = json.loads((FIXTURES / "payoff.json").read_text())
    assert found.keys() == sample.keys()
    assert found["points"][0].keys() == sample["points"][0].keys()
    assert found["points"][0][device].keys() == sample["points"][0]["cpu"].keys()
    assert found["check"]["passed"]
    assert found["device"] == device
    if device == "gpu":
        assert found["total_factor"] == pytest.approx(found["algorithm_factor"] * found["hardware_factor"])
        assert found["cold"]["start_measured"]
    else:
        assert found["hardware_factor"] is found["break_even"] is found["calibration"] is None


def test_a_prediction_is_labelled_everywhere(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(1).normal(size=(200, 200)))
    words = ("solve", tmp_path / "a.npy", "--budget", "0.3", "--predict", FIXTURES / "probe-v1.json")
    found = payoff_json(*words, "--report", tmp_path / "page.html", "-o", tmp_path / "x.npy")
    assert found["predicted"]
    assert found["device"] == "cpu"
    assert found["verdict"].startswith("Predicted for")
    assert all(point["gpu"]["extrapolated"] for point in found["points"])
    assert "hardware_factor" in found["extrapolated"]
    assert "PREDICTED" in command("payoff", *words).stdout
    assert "Predicted for" in (tmp_path / "page.html").read_text()
    assert not (tmp_path / "x.npy").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "name the engine"),
        (("solve", "--budget", "soon"), "not a time"),
        (("solve", "--budget", "0"), "not a time"),
        (("solve", "missing.mtx"), "missing.mtx"),
        (("solve", "--predict", FIXTURES / "payoff.json"), "payoff.json"),
        (("solve", "--predict", FIXTURES / "probe-v1.json", "--device", "gpu"), "either timed or predicted"),
        (("sweep", "--walk-forward"), "one sweep"),
        (("sweep", "--param", "n=1:5"), "needs a strategy"),
    ],
)
def test_bad_arguments_name_their_cause(words, message):
    outcome = command("payoff", *words)
    assert outcome.returncode == 2
    assert message in outcome.stderr


def test_a_singular_leading_block_gets_a_stand_in():
    study = headroom.payoff("solve", np.eye(200, dtype=np.complex64)[::-1], **QUICK)
    assert study.size == 200
    assert "complex64" in study.job
    assert study.points[0]["size"] < 200
    assert all(point["generated"] == (point["size"] != 200) for point in study.points)
    with pytest.raises(headroom.SingularError):
        headroom.payoff("solve", np.ones((50, 50)), **QUICK)


def test_a_sweep_is_thinned_with_its_filter_and_stops():
    params = {"n": range(2, 12), "m": range(2, 12)}
    rule = {"long": "sma(n) > sma(m)", "params": params, "where": "n < m", "stop_loss": "1%,2%"}
    study = headroom.payoff("sweep", closes(), **rule, **QUICK)
    sizes = [point["size"] for point in study.points]
    assert sizes == sorted(set(sizes))
    assert sizes[0] < sizes[-1] == study.size == len(headroom.sweep(closes(), **rule)) == 90
    assert study.verdict in repr(study)
    assert "no GPU was timed" in study._repr_html_()


def test_the_multi_timeframe_sweep(device):
    study = headroom.payoff(
        "sweep", None, "hma-hma3-mtf", params={"n": [6, 9, 12]}, budget=0.3, device=device
    )
    assert study.size == 3
    assert study.points[0][device]["passed"]


@pytest.mark.parametrize("pads_left", [True, False])
def test_a_padded_batch_is_cut_inside_its_real_tokens(pads_left, device):
    q = np.random.default_rng(1).normal(size=(3, 80, 2, 64)).astype(np.float16)
    lengths = [50, 0, 71]
    for row, length in zip(q, lengths, strict=True):
        (row[: 80 - length] if pads_left else row[length:])[:] = np.nan
    study = headroom.payoff(
        "attend", q, q, q, seqlens_q=lengths, pads_left=pads_left, budget=2, device=device
    )
    assert study.size == 4 * 2 * 64 * (50**2 + 71**2)
    assert study.points[0]["size"] < study.size / 8


def test_results_say_why_auto_chose():
    assert "too small" in headroom.solve(np.eye(3), np.ones(3), return_info=True)[1].device_reason
    assert headroom.solve(np.eye(3), np.ones(3), return_info=True, device="cpu")[1].device_reason == ""
    assert "GPU" in headroom.sweep(closes(), long="close > sma(9)").attrs["device_reason"]


def test_python_refuses_what_it_cannot_time():
    with pytest.raises(headroom.InputError, match="names the engine"):
        headroom.payoff(np.eye(3))
    with pytest.raises(headroom.InputError, match="not a stack"):
        headroom.payoff("solve", np.ones((2, 3, 3)))
    with pytest.raises(headroom.InputError, match="positive time"):
        headroom.payoff("attend", budget=float("nan"))
