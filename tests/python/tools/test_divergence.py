"""bench/divergence.py, run against stand-ins for headroom-bench and ncu. Every figure here is made up."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "bench" / "divergence.py"
STUDY = "unnamed>::thread_per_query(Job, const Query *, int, int)"
LAUNCHES = [
    (STUDY, "75.04", "15.50", "2,400,000,000"),
    (STUDY, "98.46", "30.61", "1,200,000,000"),
    ("void attend_tile<__nv_bfloat16, 64>(Job)", "100", "31.98", "40,000,000"),
]


def ncu_log(launches):
    lines = [
        "==PROF== Connected to process 7 (headroom-bench)",
        "==PROF== Disconnected from process 7",
        '"ID","Process ID","Kernel Name","Block Size","Metric Name","Metric Unit","Metric Value"',
    ]
    for index, (kernel, efficiency, lanes, instructions) in enumerate(launches):
        start = f'"{index}","7","{kernel}","(128, 1, 1)"'
        lines += [
            f'{start},"smsp__inst_executed.sum","inst","{instructions}"',
            f'{start},"smsp__sass_average_branch_targets_threads_uniform.pct","%","{efficiency}"',
            f'{start},"smsp__thread_inst_executed_per_inst_executed.ratio","","{lanes}"',
        ]
    return "\n".join(lines)


def report(passed):
    common = {"problem": "lengths 64 to 1024", "passed": True, "detail": "mma.sync", "figures": {}}
    rows = [
        {"method": "naive", "seconds": 0.008, "speedup": 1, "figures": {"expected_lanes": [15.2]}},
        {"method": "regrouped", "seconds": 0.002, "speedup": 4, "passed": passed},
        {"method": "headroom", "seconds": 0.0001, "speedup": 80},
    ]
    return json.dumps({"device_name": "Some GPU", "rows": [common | row for row in rows]})


def write_program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def script(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


@pytest.fixture
def study(tmp_path):
    def run(log, *flags, ncu_status=0, passed=True, bench=None):
        write_program(tmp_path / "bench", bench or f"echo '{report(passed)}'")
        if log is not None:
            find_log = 'while [ "$1" != --log-file ]; do shift; done'
            write_program(tmp_path / "ncu", f"{find_log}\necho '{log}' > \"$2\"\nexit {ncu_status}")
        return script(tmp_path / "bench", "--ncu", tmp_path / "ncu", *flags)

    return run


def test_joins_times_and_counters(study):
    result = study(ncu_log(LAUNCHES))
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("Some GPU\n\n| Lengths | Kernel | Time, ms |")
    assert result.stdout.splitlines()[4:] == [
        "| 64 to 1024 | naive | 8.000 | 1.00x | 75.0% | 15.5 | 15.2 | 2400 | passed |",
        "| 64 to 1024 | regrouped | 2.000 | 4.00x | 98.5% | 30.6 |  | 1200 | passed |",
        "| 64 to 1024 | headroom (mma.sync) | 0.100 | 80.00x | 100.0% | 32.0 |  | 40 | passed |",
    ]


def test_the_largest_of_the_products_kernels_stands_for_it(study):
    planned = [*LAUNCHES[:2], ("plan(Job)", "50", "3", "900"), LAUNCHES[2]]
    assert study(ncu_log(planned)).stdout == study(ncu_log(LAUNCHES)).stdout


@pytest.mark.parametrize(
    ("log", "ncu_status", "cause"),
    [
        (None, 0, "Install Nsight Compute"),
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", 1, "not permitted"),
        ("==ERROR== Failed to initialize the profiler: LibraryNotLoaded", 9, "LibraryNotLoaded"),
        ("==WARNING== No kernels were profiled.", 0, "0 launches do not match the 3 rows"),
        (ncu_log(LAUNCHES[1:]), 0, "2 launches do not match"),
        (ncu_log(LAUNCHES[::-1]), 0, "3 launches do not match"),
        (ncu_log([(STUDY, "n/a", "1", "1")]), 0, "cannot read ncu's log"),
        (ncu_log(LAUNCHES).rpartition("\n")[0], 0, "cannot read ncu's log"),
    ],
    ids=["missing", "denied", "broken", "empty", "too few", "out of order", "no value", "cut short"],
)
def test_without_counters_it_says_why_and_keeps_the_times(study, log, ncu_status, cause):
    result = study(log, ncu_status=ncu_status)
    assert result.returncode == 3
    assert cause in result.stderr
    assert "| regrouped | 2.000 | 4.00x |  |  |" in result.stdout


def test_a_kept_run_reads_back_the_same(study, tmp_path):
    kept = tmp_path / "new" / "run"
    measured = study(ncu_log(LAUNCHES), "--keep", kept)
    read = script("--read", kept)
    assert (read.returncode, read.stdout) == (0, measured.stdout)


def test_keeps_a_log_that_it_cannot_read(study, tmp_path):
    log = ncu_log([(STUDY, "n/a", "1", "1")])
    assert study(log, "--keep", tmp_path).returncode == 3
    assert (tmp_path / "ncu.csv").read_text() == f"{log}\n"
    assert (tmp_path / "times.json").read_text() == f"{report(True)}\n"


def test_new_times_are_never_joined_to_old_counters(study, tmp_path):
    assert study(ncu_log(LAUNCHES), "--keep", tmp_path).returncode == 0
    (tmp_path / "ncu").unlink()
    study(None, "--keep", tmp_path)
    result = script("--read", tmp_path)
    assert result.returncode == 3
    assert "ncu.csv" in result.stderr
    assert "| regrouped | 2.000 | 4.00x |  |  |" in result.stdout


@pytest.mark.parametrize("times", [None, "", "[]", "{}"])
def test_names_a_missing_or_foreign_report(tmp_path, times):
    if times is not None:
        (tmp_path / "times.json").write_text(times)
    result = script("--read", tmp_path)
    assert (result.returncode, result.stdout) == (3, "")
    assert "times.json" in result.stderr


def test_a_wrong_answer_fails_the_run(study):
    result = study(ncu_log(LAUNCHES), passed=False)
    assert result.returncode == 1
    assert "| 1200 | FAILED |" in result.stdout


def test_passes_on_why_the_benchmark_did_not_run(study):
    result = study(None, bench="echo 'there is no driver' >&2; exit 2")
    assert (result.returncode, result.stdout) == (3, "")
    assert "there is no driver" in result.stderr
