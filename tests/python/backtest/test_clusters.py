"""Shards, checkpoints and Dask give the table of one process, from Python and from the command line."""

import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import headroom
from support import random_walk

COMMAND = Path(headroom.__file__).parent / "bin" / "headroom"
FIXTURES = Path(__file__).parents[2] / "fixtures"
PRICES = pd.Series(random_walk(20_000), pd.date_range("2024", periods=20_000, freq="h"), name="close")
WIDE = {"long": "ema(n) > wma(m)", "params": {"n": "2:41", "m": "5:44"}, "where": "n < m", "device": "cpu"}
NARROW = {"strategy": "hma-hma3", "params": {"n": "6:105"}, "fee": "0.04%", "device": "cpu"}
FLAGS = [
    "--strategy",
    "hma-hma3",
    "--param",
    "n=6:105",
    "--fee",
    "0.04%",
    "--device",
    "cpu",
    "--threads",
    "1",
]


def assert_identical(found, plain):
    pd.testing.assert_frame_equal(found, plain, check_exact=True)
    np.testing.assert_equal(facts(found.attrs), facts(plain.attrs))


def facts(all_facts):
    of_the_run = {"seconds", "shards", "device_name", "device_reason"}
    return {name: value for name, value in all_facts.items() if name not in of_the_run}


def run(*words, **options):
    return subprocess.run([COMMAND, *words], capture_output=True, text=True, timeout=300, **options)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PRICES[:3000].rename_axis("time").to_csv("prices.csv")
    return tmp_path


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    # Even without a dashboard the scheduler serves its health over HTTP, by default on a fixed port.
    local = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=local,
        ) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


@pytest.mark.parametrize("job", [NARROW, WIDE, {**WIDE, "top": 5, "rank_by": "sharpe"}])
def test_dask_gives_the_table_of_one_process(client, job):
    table = headroom.sweep(PRICES, client=client, **job)
    assert table.attrs["shards"] >= 2
    assert_identical(table, headroom.sweep(PRICES, **job))
    assert not [name for name in client.cluster.scheduler.worker_plugins if name.startswith("headroom")]


def test_dask_refuses_and_cancels_cleanly(client):
    with pytest.raises(headroom.InputError, match="no rule uses parameter k"):
        headroom.sweep(PRICES, client=client, long="close > 1", params={"k": [1]})
    with pytest.raises(headroom.InputError, match="resume is for a sweep in this process"):
        headroom.sweep(PRICES, client=client, resume="saved", **NARROW)
    with pytest.raises(headroom.InputError, match="client must be"):
        headroom.sweep(PRICES, client="a name", **NARROW)
    with pytest.raises(headroom.MachineError):
        headroom.sweep(PRICES, client=client, **{**NARROW, "device": "gpu:99"})
    assert not [name for name in client.cluster.scheduler.worker_plugins if name.startswith("headroom")]


def test_dask_outlives_a_worker_killed_midway(client, tmp_path):
    from distributed import WorkerPlugin

    class KillOnce(WorkerPlugin):
        """The first worker to start its second shard dies."""

        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.started == 2:
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(KillOnce(), name="kill-once")
    table = headroom.sweep(PRICES, client=client, **NARROW)
    assert (tmp_path / "killed").exists()
    assert_identical(table, headroom.sweep(PRICES, **NARROW))


def test_shards_workers_and_checkpoints_give_the_table(tmp_path):
    job = {**WIDE, "stop_loss": [0.01, 0.02], "tz": "Asia/Tokyo", "rank_by": "sharpe"}
    plain = headroom.sweep(PRICES[:3000], **job)
    paths = [tmp_path / str(index) for index in (3, 1, 2)]
    rows = [headroom.sweep_shard(PRICES[:3000], shard=f"{p.name}/3", output=p, **job)["rows"] for p in paths]
    assert sum(rows) == len(plain)
    assert_identical(headroom.merge(paths), plain)
    best = {"top": 3, "rank_by": "sortino"}
    assert_identical(headroom.merge(paths, **best), headroom.sweep(PRICES[:3000], **job | best))
    with pytest.raises(headroom.InputError, match="missing shard 2 of 3"):
        headroom.merge(paths[:2])
    del job["device"]
    assert_identical(
        headroom.sweep(PRICES[:3000], devices=["cpu", "cpu"], resume=tmp_path / "c", **job), plain
    )


@pytest.mark.usefixtures("gpu", "folder")
def test_two_lanes_give_the_table_of_their_gpu():
    job = {name: value for name, value in WIDE.items() if name != "device"}
    shared = headroom.sweep(PRICES, lanes=headroom.split_lanes([0.5, None]), **job)
    assert_identical(shared, headroom.sweep(PRICES, device="gpu", **job))
    for name, *place in ("one", "--device", "gpu"), ("two", "--lanes", "8,8"), ("all", "--devices", "all"):
        assert run("sweep", "prices.csv", *FLAGS[:6], *place, "-o", name).returncode == 0
        assert Path(name).read_bytes() == Path("one").read_bytes()


@pytest.mark.usefixtures("folder")
def test_the_command_merges_to_the_same_files():
    def outputs(*words):
        result = run(*words, "--json", "-o", "rows.csv", "--trades", "trades.csv")
        assert result.returncode == 0, result.stderr
        files = [Path("rows.csv"), Path("trades.csv")]
        texts = [file.read_text() for file in files]
        for file in files:
            file.unlink()
        return facts(json.loads(result.stdout) | {"notes": None}), texts  # Only a sweep reads the prices.

    plain = outputs("sweep", "prices.csv", *FLAGS)
    assert run("sweep", "prices.csv", *FLAGS, "--shard", "1/2", "-o", "a").returncode == 0

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    second = ["sweep", "prices.csv", *FLAGS, "--shard", "2/2", "--resume", "b"]
    torn = run(*second, preexec_fn=fill_the_disk)
    assert (torn.returncode, "cannot write b" in torn.stderr) == (3, True)
    assert "b is unfinished or damaged: it has 14 of its 50 rows" in run("merge", "a", "b").stderr
    assert run(*second).returncode == 0
    assert outputs("merge", "b", "a") == plain
    assert outputs("merge", "a", "b", "--top", "3") == outputs("sweep", "prices.csv", *FLAGS, "--top", "3")
    assert outputs("sweep", "prices.csv", *FLAGS[:6], "--devices", "cpu,cpu", "--resume", "c") == plain
    assert "would replace a shard" in run("merge", "a", "b", "-o", "a").stderr


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--shard 0/2 -o a", "count from 1"),
        ("--shard 1 -o a", "a shard is I/N"),
        ("--shard 1/2", "name it with -o"),
        ("--shard 1/2 -o a.csv", "merge writes the table"),
        ("--shard 1/2 -o a --rank-by luck", "cannot rank by"),
        ("--shard 1/2 -o a --each", "excludes"),
        ("--shard 1/2 -o a --walk-forward 3", "excludes"),
        ("--resume a --walk-forward 3", "excludes"),
        ("--resume a -o a", "replace the checkpoint"),
        ("--resume prices.csv", "not a shard or checkpoint"),
    ],
)
def test_the_command_refuses_what_cannot_be_split(words, message):
    result = run("sweep", "prices.csv", *FLAGS, *words.split())
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert [path.name for path in Path().iterdir()] == ["prices.csv"]


STORED_BARS = np.arange(60)
STORED_PRICES = {"time": np.datetime64("2024-01-01") + STORED_BARS, "close": 100.0 + STORED_BARS * 7 % 13}
STORED_JOB = {"long": "close > sma(n)", "params": {"n": "2:9"}, "device": "cpu"}


def test_files_of_format_version_3_still_open(tmp_path):
    plain = headroom.sweep(STORED_PRICES, **STORED_JOB)
    pd.testing.assert_frame_equal(headroom.merge(FIXTURES / "sweep-v3.shard"), plain, rtol=1e-12)
    saved = shutil.copy(FIXTURES / "sweep-v3.checkpoint", tmp_path)
    pd.testing.assert_frame_equal(
        headroom.sweep(STORED_PRICES, resume=saved, **STORED_JOB), plain, rtol=1e-12
    )
    assert Path(saved).read_bytes() == (FIXTURES / "sweep-v3.checkpoint").read_bytes()


@pytest.mark.parametrize("version", [1, 2])
def test_the_rows_of_earlier_formats_are_swept_again(tmp_path, version):
    plain = headroom.sweep(STORED_PRICES, **STORED_JOB)
    with pytest.warns(UserWarning, match="swept the rows of 1 of 1 shards again"):
        pd.testing.assert_frame_equal(headroom.merge(FIXTURES / f"sweep-v{version}.shard"), plain)
    saved = shutil.copy(FIXTURES / f"sweep-v{version}.checkpoint", tmp_path)
    with pytest.raises(headroom.InputError, match="another sweep"):
        headroom.sweep(STORED_PRICES, resume=saved, fee=0.001, **STORED_JOB)
    with pytest.warns(UserWarning, match="swept the rows of .* again"):
        pd.testing.assert_frame_equal(headroom.sweep(STORED_PRICES, resume=saved, **STORED_JOB), plain)
    assert (
        Path(f"{saved}.format-{version}").read_bytes()
        == (FIXTURES / f"sweep-v{version}.checkpoint").read_bytes()
    )
    assert headroom.sweep(STORED_PRICES, resume=saved, **STORED_JOB).attrs["notes"] == []


def test_a_lone_crossing_of_format_version_1_is_held_for_one_bar():
    job = STORED_JOB | {"long": "close crosses_above sma(n)", "max_bars": 1}
    with pytest.warns(UserWarning, match="again"):
        merged = headroom.merge(FIXTURES / "sweep-v1-crossing.shard")
    pd.testing.assert_frame_equal(merged, headroom.sweep(STORED_PRICES, **job))
