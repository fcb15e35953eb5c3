"""A sweep in parts that run anywhere, and come back as files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from headroom import _native
from headroom._arrays.tracers import eagerly
from headroom._backtest.backtests import Options, Setup
from headroom._backtest.bars import Bars
from headroom._backtest.inputs import gather
from headroom._backtest.spread import Devices, File, native_spread
from headroom._backtest.sweep import Table, require_pandas
from headroom._errors import warn
from headroom._lanes import Lane
from headroom._request import Progress

if TYPE_CHECKING:
    from typing_extensions import Unpack


@eagerly
def sweep_shard(
    prices: Any,
    strategy: str | None = None,
    *,
    shard: str,
    output: File | None = None,
    resume: File | None = None,
    top: int | None = None,
    devices: Devices = None,
    lanes: Iterable[Lane] | None = None,
    **options: "Unpack[Options]",
) -> dict[str, Any]:
    """Sweep one range of the grid into a file for `merge`. The other keywords are those of `sweep`.

    Args:
        shard: Which of how many, as "2/8", counted from 1.
        output: The file, which is replaced.
        resume: In place of `output`: a checkpoint, which is the shard once it is finished.

    Returns:
        `rows`, `combinations`, `device`, `seconds` and `notes`.
    """
    spread = native_spread(devices, lanes, resume)
    setup, bars = Setup(strategy, options, top), gather(prices, options)
    with setup.running() as (backtests, request):
        file = None if output is None else Path(output)
        result: Any = backtests.sweep_shard(request, bars, str(shard), file, spread)
    for note in result["notes"]:
        warn(note)
    return {**result, "notes": list(result["notes"])}


def merge(
    shards: File | Iterable[File],
    *,
    top: int | None = None,
    rank_by: str | None = None,
    min_trades: int | None = None,
    check: Literal["sample", "full", "off"] | None = None,
    permutations: int = 0,
    seed: int = 0,
    pbo: bool = False,
    as_frame: bool = True,
    threads: int = 0,
    progress: Progress = None,
) -> Any:
    """Join the files of `sweep_shard`, or of `headroom sweep --shard`, into the table that `sweep` gives.

    `top`, `rank_by`, `min_trades` and `check` default to those of the first shard's sweep.

    Raises:
        InputError: A shard is missing, repeated, unfinished, or of another sweep.
    """
    require_pandas("merge", as_frame)
    paths = [Path(path) for path in ([shards] if isinstance(shards, str | os.PathLike) else shards)]
    stored, fields = _native.read_shards(paths)
    bars = Bars.of(fields)
    given: Any = {"rank_by": rank_by, "min_trades": min_trades, "check": check}
    given |= {"permutations": permutations, "seed": seed, "pbo": pbo}
    setup = Setup(None, given | {"threads": threads, "progress": progress}, top, stored)
    with setup.running() as (backtests, request):
        swept = backtests.merge(request, bars, paths)
    return Table(bars, setup, swept).remembered(as_frame)
