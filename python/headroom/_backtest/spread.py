"""The keywords that take a sweep past one device, and the sweep that they ask for."""

import os
import time
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

from headroom import _native
from headroom._backtest.backtests import Setup
from headroom._backtest.bars import Bars
from headroom._backtest.prices import naming
from headroom._errors import InputError
from headroom._extras import require
from headroom._lanes import Lane

Devices: TypeAlias = Iterable[str] | Literal["all"] | None
File: TypeAlias = str | os.PathLike[str]


def native_spread(devices: Devices, lanes: Iterable[Lane] | None, resume: File | None) -> _native.Spread:
    if devices == "all":
        devices = [f"gpu:{index}" for index in range(max(1, _native.gpu_count()))]
    names = devices.split(",") if isinstance(devices, str) else _listed("devices", devices, str)
    held = [lane._lane for lane in _listed("lanes", lanes, Lane)]
    return _native.Spread(names, held, None if resume is None else Path(resume))


def _listed(name: str, given: Any, kind: type) -> list[Any]:
    if given is None:
        return []
    items = list(given) if isinstance(given, Iterable) else []
    if not items or not all(isinstance(item, kind) for item in items):
        raise InputError(f"{name} is a list of one or more {kind.__name__}, not {given!r}")
    return items


def sweep_here(spread: _native.Spread, symbols: Mapping[Any, Bars], setup: Setup) -> list[Any]:
    named = [(str(symbol).encode(errors="replace").decode(), bars) for symbol, bars in symbols.items()]
    with setup.running() as (backtests, request):
        return backtests.sweep(request, named, spread)


def sweep_on(client: Any, symbols: Mapping[Any, Bars], setup: Setup) -> list[Any]:
    distributed = require("distributed", "sweep, with a client,", "dask")
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise InputError(f"client must be a synchronous dask.distributed.Client, not {client!r}")
    from headroom._backtest.dask import run_shards

    tables = []
    for symbol, bars in symbols.items():
        started = time.perf_counter()
        with naming(symbol), setup.running() as (backtests, request):
            rows = backtests.combinations(bars)
            shards = run_shards(client, bars, setup, rows, partial(backtests.tell, request))
            seconds = time.perf_counter() - started
            swept = backtests.merge_bytes(request, bars, shards)
        swept[3].update(seconds=seconds, shards=len(shards))
        tables.append(swept)
    return tables
