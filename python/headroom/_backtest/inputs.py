"""Gathers all that a strategy reads: the prices or a basket, their further columns, and other series."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from headroom import _native
from headroom._backtest.bars import Bars
from headroom._backtest.prices import bars_by_symbol, bars_of, naming
from headroom._errors import InputError, warn


def gather(prices: Any, options: Mapping[str, Any]) -> Bars:
    if not _is_basket(options):
        bars = bars_of(prices, options, _named_columns(options))
        _add_series([bars], options)
        return bars
    members = list(_symbols(prices, options).values())
    index = Bars.of(_native.index_of(Bars(np.empty(0, np.int64), np.empty(0), members=members)))
    zones = {member.frame_zone for member in members}
    notes = [f"{member.name}: {note}" for member in members for note in member.notes]
    return replace(index, members=members, notes=notes, frame_zone=zones.pop() if len(zones) == 1 else None)


def gather_each(prices: Any, options: Mapping[str, Any]) -> dict[Any, Bars]:
    if _is_basket(options):
        raise InputError("each=True sweeps every symbol on its own, so it cannot go with pool or score")
    return _symbols(prices, options)


def _is_basket(options: Mapping[str, Any]) -> bool:
    if options.get("pool") and options.get("score"):
        raise InputError("a basket is pooled or rotated: give pool or score, not both")
    return bool(options.get("pool") or options.get("score"))


def _symbols(prices: Any, options: Mapping[str, Any]) -> dict[Any, Bars]:
    symbols = bars_by_symbol(prices, options, _named_columns(options))
    _add_series(symbols.values(), options)
    return symbols


def _named_columns(options: Mapping[str, Any], series: str = "") -> list[str]:
    texts = {name: text for name, text in options.items() if isinstance(text, str)}
    return _native.named_columns(texts, series)


def _add_series(all_bars: Iterable[Bars], options: Mapping[str, Any]) -> None:
    if (others := options.get("with_prices")) is None:
        return
    if not isinstance(others, Mapping) or not all(isinstance(name, str) for name in others):
        raise InputError("with_prices maps names to prices, as {'spy': frame}")
    # The choice of columns and of a symbol is about the main prices.
    reading = {**options, "columns": None, "symbol": None}
    for name, prices in others.items():
        with naming(name):
            other = bars_of(prices, reading, _named_columns(options, name))
        for bars in all_bars:
            with naming(bars.name):
                columns, warning = _native.align(bars, name, other)
            bars.extras |= columns
            bars.notes += [f"{name}: {note}" for note in other.notes]
            if warning:
                bars.notes.append(warning)
                warn(f"{bars.name}: {warning}" if bars.name else warning)
