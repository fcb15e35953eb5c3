"""The probe through Python and the command line, and its saved files."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import headroom

SAMPLE = Path(__file__).parents[2] / "fixtures" / "probe-v1.json"


def command(*arguments):
    line = [sys.executable, "-m", "headroom", "probe", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def edited(tmp_path, edit):
    fields = json.loads(SAMPLE.read_text())
    edit(fields)
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(fields))
    return path


def test_the_cpu_is_measured_and_checked():
    shares = []
    probe = headroom.probe(device="cpu", threads=1, progress=shares.append)
    assert (probe.passed, probe.gpus, probe.cpu["threads"]) == (True, [], 1)
    assert [product["type"] for product in probe.cpu["products"]] == ["fp64", "fp32"]
    for product in probe.cpu["products"]:
        assert product["ridge_point"] == product["flops"] / probe.cpu["memory_bandwidth"] > 0
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert "FLOP/s" in repr(probe)


def test_two_probes_of_a_gpu_give_the_same_bits(gpu):
    before, after = (headroom.probe(device="gpu", threads=4, types="bf16") for _ in range(2))
    (card,) = after.gpus
    assert (after.passed, card["failures"]) == (True, [])
    for figure in ("memory_bandwidth", "upload_bandwidth", "download_bandwidth", "launch_seconds"):
        assert card[figure] > 0
    (compared,) = headroom.compare_probes(before, after).gpus
    assert (compared["gains"][0]["identical"], compared["attention_identical"]) == (True, True)


def test_the_sample_is_written_again_as_it_was(tmp_path):
    probe = pickle.loads(pickle.dumps(headroom.read_probe(SAMPLE)))
    assert probe.gpus[0]["rate_cap"] == "capped"
    headroom.write_probe(tmp_path / "again.json", probe)
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(SAMPLE.read_text())


def test_a_comparison_shows_gains_and_warnings(tmp_path):
    def unlock(fields):
        fields["gpus"][0].update(rate_cap="full", power_limit_watts=350)
        fields["gpus"][0]["products"][4]["flops"] *= 1.5

    before = headroom.read_probe(SAMPLE)
    comparison = headroom.compare_probes(before, headroom.read_probe(edited(tmp_path, unlock)))
    gains = {gain["figure"]: gain["gain"] for gain in comparison.gpus[0]["gains"]}
    assert (gains["bf16"], gains["fp16"]) == (1.5, 1)
    assert "warning: gpu:0: the power limit changed from 450 to 350 W" in repr(comparison)
    assert "3090 Ti" in before._repr_html_()
    assert "450 to 350 W" in comparison._repr_html_()
    with pytest.raises(TypeError, match="read_probe"):
        headroom.compare_probes(SAMPLE, before)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_alike(tmp_path, encoding):
    (tmp_path / "p.json").write_bytes(SAMPLE.read_text().replace("\n", "\r\n").encode(encoding))
    assert headroom.read_probe(tmp_path / "p.json").gpus == headroom.read_probe(SAMPLE).gpus


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda p: p.update(format_version=2), "format_version must be 1"),
        (lambda p: p.pop("gpus"), "not a file from headroom probe"),
        (lambda p: p.update(gpus={}), "gpus must be a list"),
        (lambda p: p.update(cpu=3), "cpu must be an object"),
        (lambda p: p["check"].update(passed="yes"), "check.passed must be true or false"),
        (lambda p: p["cpu"].update(threads=2**64 - 1), "cpu.threads must be a whole number"),
        (lambda p: p["cpu"].update(name=5), "cpu.name must be text"),
        (lambda p: p["gpus"][0].pop("memory_bandwidth"), "gpus[0].memory_bandwidth is missing"),
        (lambda p: p["gpus"][0].update(rate_cap="half"), "one of capped, full, unknown"),
        (lambda p: p["gpus"][0]["products"][1].update(flops=-1), "gpus[0].products[1].flops must be"),
        (lambda p: p["gpus"][0]["products"][1].update(flops="1"), "must be a number"),
        (lambda p: p["gpus"][0]["products"][1].update(type="fp4"), "one of fp64"),
    ],
)
def test_a_damaged_field_is_named(tmp_path, edit, cause):
    with pytest.raises(headroom.InputError, match=f"edited.json: .*{re.escape(cause)}"):
        headroom.read_probe(edited(tmp_path, edit))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("[]", "not a file from"),
        ('{\n"a": 1,\n}', "line 3: this is not valid JSON"),
        ('{"a": [1', "cut short"),
        ('{"a": 1e999}', "too large"),
        ("[" * 100_000, "nested too deeply"),
        ("1" * 2_000_000, "larger than 1 MB"),
    ],
    ids=range(7),
)
def test_what_is_no_probe_is_refused(tmp_path, text, cause):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(headroom.InputError, match=cause):
        headroom.read_probe(tmp_path / "p.json")


def test_a_file_cut_anywhere_is_refused(tmp_path):
    text = SAMPLE.read_text().rstrip()
    for length in range(1, len(text), 37):
        (tmp_path / "p.json").write_text(text[:length])
        with pytest.raises(headroom.InputError, match="cut short"):
            headroom.read_probe(tmp_path / "p.json")


def test_the_command_compares_with_a_file_and_then_replaces_it(tmp_path):
    saved, page = tmp_path / "p.json", tmp_path / "p.html"
    saved.write_text(SAMPLE.read_text())
    done = command(
        "--device=cpu", "--threads=1", "--json", "--compare", saved, "--save", saved, "--report", page
    )
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert printed.pop("comparison")["cpu"][0]["before"] == 410e9
    assert printed == json.loads(saved.read_text())
    assert (printed["device"], printed["check"], printed["gpus"]) == ("cpu", {"passed": True}, [])
    assert "only in the earlier run" in done.stderr
    assert "<html" in page.read_text()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["--compare", "absent.json"], 2, "absent.json"),
        (["--save", "absent/p.json"], 2, "absent"),
        (["--types", "bf16,fp4"], 2, "unknown type 'fp4'"),
        (["--device", "gpu:99"], 3, "gpu|GPU"),
    ],
)
def test_the_command_refuses_before_it_measures(arguments, code, cause):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert re.search(cause, done.stderr)
