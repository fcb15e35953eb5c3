"""Prices from files, or from memory."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, ValuesView
from collections.abc import Set as AbstractSet
from contextlib import contextmanager
from datetime import datetime, timezone, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from headroom import _native
from headroom._backtest.bars import Bars
from headroom._backtest.columns import Columns, column_name
from headroom._errors import InputError, NoAnswerError, warn
from headroom._extras import require

if TYPE_CHECKING:
    import pandas as pd

_ARROW_READERS = {b"PAR1": "parquet", b"ARRO": "feather", b"FEA1": "feather"}


class Reading(TypedDict, total=False):
    """The keywords of `read_prices`, which whatever takes prices has too."""

    date_order: Literal["auto", "day-first", "month-first", "year-first"]
    decimal: Literal["auto", "point", "comma"]
    duplicates: Literal["refuse", "first", "last"]
    bad_prices: Literal["refuse", "drop", "fill"]
    file_tz: str | tzinfo | None
    adjust: Literal["auto", "none"]
    symbol: str | int | None
    columns: Mapping[str, Any] | str | None


def read_prices(
    paths: Any,
    *,
    date_order: Literal["auto", "day-first", "month-first", "year-first"] = "auto",
    decimal: Literal["auto", "point", "comma"] = "auto",
    duplicates: Literal["refuse", "first", "last"] = "refuse",
    bad_prices: Literal["refuse", "drop", "fill"] = "refuse",
    file_tz: str | tzinfo | None = None,
    adjust: Literal["auto", "none"] = "auto",
    symbol: str | int | None = None,
    columns: Mapping[str, Any] | str | None = None,
    extra_columns: Iterable[str] = (),
) -> "pd.DataFrame":
    """Read price files as exchanges, brokers and spreadsheets write them, and join them by time.

    Args:
        paths: One or more CSV, JSON, Parquet or Feather files, or a frame. Text may be packed.
        date_order: Of dates like 01/02/2024 and 240102.
        decimal: The decimal mark, for numbers like 1,234.
        duplicates: Which to keep of different bars at one time.
        bad_prices: What becomes of a bar with an empty or zero price.
        file_tz: The zone of times without an offset, as "America/New_York" or "+05:30". UTC by default.
        adjust: "none" keeps the prices as traded where there is an adjusted close beside them.
        symbol: The one to read of several.
        columns: Their names, or numbers from 1, as {"time": "Data", "close": 5}. None leaves one out.
        extra_columns: Further columns to keep, by name. A sweep finds those that its rules name by itself.

    Returns:
        Those of open, high, low, close and volume that the files have, oldest first, indexed by time in
        UTC. `attrs["notes"]` lists what was assumed, and `attrs["clock"]` is the files' own clock, by which
        a sweep of the frame counts its days.
    """
    require("pandas", "read_prices", "pandas")
    import pandas as pd

    reading = Reading(
        date_order=date_order,
        decimal=decimal,
        duplicates=duplicates,
        bad_prices=bad_prices,
        file_tz=file_tz,
        adjust=adjust,
        symbol=symbol,
        columns=columns,
    )
    extras = [extra_columns] if isinstance(extra_columns, str) else list(extra_columns)
    bars = bars_of(paths, reading, extras)
    found = {name.lower() for name in bars.columns()}
    if missing := [name for name in extras if name.lower() not in found]:
        raise InputError(f"the prices have no column of numbers named {missing[0]!r}")
    index = pd.DatetimeIndex(bars.time.view("M8[ns]"), tz="UTC", name="time") if bars.time.size else None
    frame = pd.DataFrame(bars.columns(), index, copy=True)
    zone, offsets, dates_only = bars.clock
    frame.attrs["notes"] = bars.notes
    frame.attrs["clock"] = {"zone": zone, "offsets": [*map(list, offsets)], "dates_only": dates_only}
    return frame


def bars_of(prices: Any, options: Mapping[str, Any] | None = None, extras: Iterable[str] = ()) -> Bars:
    """Of the options, those of `Reading` count."""
    if isinstance(prices, Mapping) and _are_tables(prices.values()):
        raise InputError("the prices are several tables: pass one, or sweep them with each=True or pool=True")
    return _read(prices, options or {}, list(extras), each=False)[""]


def _are_tables(items: Collection[Any]) -> bool:
    return len(items) > 0 and all(hasattr(item, "columns") for item in items)


def bars_by_symbol(prices: Any, options: Mapping[str, Any], extras: list[str]) -> dict[Any, Bars]:
    if not isinstance(prices, Mapping):
        return _read(prices, options, extras, each=True)
    if not prices:
        raise InputError("the prices have no symbols")
    symbols = {}
    for symbol, own in prices.items():
        with naming(symbol):
            symbols[symbol] = _read(own, options, extras, each=False, title=str(symbol))[""]
    return symbols


@contextmanager
def naming(symbol: Any) -> Iterator[None]:
    """Puts the symbol, unless it is empty, before the message of an error."""
    try:
        yield
    except (InputError, NoAnswerError) as error:
        raise type(error)(f"{symbol}: {error}" if symbol != "" else str(error)) from None


def zone_name(zone: str | tzinfo | None) -> str:
    if isinstance(zone, timezone):
        return datetime.now(zone).isoformat()[-len("+00:00") :]
    return str(zone or "")


def times_of(bars: Bars) -> "pd.Index[Any]":
    """In the prices' own zone, in UTC where they have only changing offsets, or naive."""
    import pandas as pd

    if not bars.time.size:
        return pd.RangeIndex(bars.close.size, name="bar")
    times = pd.DatetimeIndex(bars.time.view("M8[ns]"), name="time")
    name, offsets, _ = bars.clock
    zone = bars.frame_zone or name or ("UTC" if offsets else None)
    return times if zone is None else times.tz_localize("UTC").tz_convert(zone)


def _paths_in(prices: Any) -> list[Path] | None:
    """None for prices in memory."""
    items: Any = [prices] if isinstance(prices, str | os.PathLike) else prices
    is_array = getattr(items, "ndim", 0) == 1 and getattr(items.dtype, "kind", "") in ("O", "U")
    if not (is_array or isinstance(items, list | tuple)) or len(items) == 0:
        return None
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    if is_array and not Path(next(iter(items))).expanduser().exists():  # Closes, as text.
        return None
    return [Path(item).expanduser() for item in items]


def _read(
    prices: Any, options: Mapping[str, Any], extras: list[str], each: bool, title: str = ""
) -> dict[str, Bars]:
    if isinstance(prices, Iterator | AbstractSet | ValuesView):  # As Path.glob gives.
        prices = list(prices)
    if isinstance(prices, list | tuple) and _are_tables(prices):
        raise InputError(
            "a list of tables names no symbols: sweep {'A': first, 'B': second} with each=True, "
            "or join one symbol's tables with pandas.concat"
        )
    paths = _paths_in(prices)
    frame = Columns(prices) if paths is None else None
    sources = [(None, frame)] if paths is None else [(path, _decode_arrow(path)) for path in paths]
    given = {name: options[name] for name in Reading.__annotations__ if options.get(name) is not None}
    given["file_tz"] = zone_name(given.get("file_tz"))
    chosen = given.pop("columns") if isinstance(given.get("columns"), Mapping) else {}
    texts = {name: str(value) for name, value in given.items()}
    columns = {str(role): column_name(label) for role, label in chosen.items()}
    read = {}
    for symbol, fields, warning in _native.read_prices(sources, each, texts, columns, extras):
        bars = read[symbol] = Bars.of(fields)
        name = symbol or title or texts.get("symbol") or (paths[0].name if paths else "")
        bars.name = name.encode(errors="replace").decode()
        if frame is not None:
            bars.frame_zone = frame.zone()
            if isinstance(earlier := frame.attrs.get("notes"), list):
                bars.notes = [*earlier, *(note for note in bars.notes if note not in earlier)]
        if warning:
            warn(f"{symbol or title}: {warning}" if symbol or title else warning)
    return read


def _arrow_format(path: Path) -> str | None:
    if not path.is_file():  # Looking into a pipe would take its first bytes.
        path.stat()
        return None
    with path.open("rb") as file:
        return _ARROW_READERS.get(file.read(4))


def _decode_arrow(path: Path) -> Columns | None:
    """None for any other format, which the extension reads itself."""
    if (reader := _arrow_format(path)) is None:
        return None
    module = require(f"pyarrow.{reader}", f"reading {path}", "parquet")
    require("pandas", f"reading {path}", "parquet")
    try:
        return Columns(module.read_table(path))
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: {error}") from None
