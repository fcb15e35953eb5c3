"""Runs a sweep's shards on a Dask cluster. Importing it needs `distributed`."""

import math
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import WorkerPlugin, as_completed, get_worker

from headroom._backtest.backtests import Setup
from headroom._backtest.bars import Bars

_SHARDS_OF_A_THREAD = 4
_ASSUMED_THREADS = 16
_ROWS_OF_A_MESSAGE = 2**20
_ROWS_THAT_REPAY_A_SERIES = 64


class _Study(WorkerPlugin):
    """As a plugin it reaches each worker once, also one that joins or restarts later."""

    def __init__(self, bars: Bars, setup: Setup) -> None:
        self.bars = bars
        self.job = setup  # Dask calls `setup`.


def _run_shard(study_name: str, shard: str) -> bytes:
    study = get_worker().plugins[study_name]
    assert isinstance(study, _Study)
    with study.job.running() as (backtests, request):
        return backtests.shard_bytes(request, study.bars, shard)


def shard_count(rows: int, values: int, threads: int) -> int:
    """Several a thread even out the load, but each shard of a wide grid computes its indicators anew."""
    is_wide = rows > 2 * values
    rounds = rows // (_ROWS_THAT_REPAY_A_SERIES * values * threads) if is_wide else _SHARDS_OF_A_THREAD
    rounds = max(min(rounds, _SHARDS_OF_A_THREAD), math.ceil(rows / (_ROWS_OF_A_MESSAGE * threads)))
    return min(rows, rounds * threads)


def run_shards(
    client: Any, bars: Bars, setup: Setup, rows: int, report: Callable[[float], object]
) -> list[bytes]:
    # A cluster that is still starting has no workers yet.
    count = shard_count(rows, setup.value_count(), sum(client.nthreads().values()) or _ASSUMED_THREADS)
    name = f"headroom-sweep-{uuid.uuid4().hex}"
    futures = []
    try:
        client.register_plugin(_Study(bars, setup.for_worker()), name=name)
        for index in range(1, count + 1):
            futures.append(client.submit(_run_shard, name, f"{index}/{count}", key=(name, index)))
        shards = []
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            shards.append(future.result())
            future.release()
            report(len(shards) / count)
        return shards
    finally:
        # A worker that dies meanwhile makes these fail, which must hide neither the shards nor an error.
        with suppress(Exception):
            client.cancel(futures)
            client.unregister_worker_plugin(name)
