from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from headroom import _native
from headroom._arrays.tracers import eagerly
from headroom._backtest.backtests import Options, Setup, labels
from headroom._backtest.bars import Bars
from headroom._backtest.inputs import gather, gather_each
from headroom._backtest.sources import METRICS, Source, Winner, attrs_key, remember
from headroom._backtest.spread import Devices, File, native_spread, sweep_here, sweep_on
from headroom._errors import InputError, warn
from headroom._extras import require
from headroom._lanes import Lane

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import Unpack


@overload
def sweep(
    prices: Any,
    strategy: str | None = ...,
    *,
    top: int | None = ...,
    each: bool = ...,
    as_frame: Literal[True] = ...,
    devices: Devices = ...,
    lanes: Iterable[Lane] | None = ...,
    resume: File | None = ...,
    client: Any = ...,
    **options: "Unpack[Options]",
) -> "pd.DataFrame": ...
@overload
def sweep(
    prices: Any,
    strategy: str | None = ...,
    *,
    top: int | None = ...,
    as_frame: Literal[False],
    devices: Devices = ...,
    lanes: Iterable[Lane] | None = ...,
    resume: File | None = ...,
    client: Any = ...,
    **options: "Unpack[Options]",
) -> NDArray[np.void]: ...
@eagerly
def sweep(
    prices: Any,
    strategy: str | None = None,
    *,
    top: int | None = None,
    each: bool = False,
    as_frame: bool = True,
    devices: Devices = None,
    lanes: Iterable[Lane] | None = None,
    resume: File | None = None,
    client: Any = None,
    **options: "Unpack[Options]",
) -> Any:
    """Backtest a rule for every combination of its parameters.

    Args:
        prices: A DataFrame or Series, a vector of closes, a mapping of columns, or one or more paths of
            CSV, Parquet or Feather files.
        strategy: "hma-hma3", or "hma-hma3-mtf" with `timeframe`, in place of your own rules.
        top: Keep only this many rows, the best by `rank_by` first.
        each: Sweep each symbol on its own: of several paths, a symbol column, or a mapping to prices.
        as_frame: False returns a structured NumPy array, and needs no pandas. Not with `each`.
        devices, lanes: Share the grid among GPUs ("all", or as ["gpu:0", "gpu:1"]), or among lanes.
        resume: A checkpoint, which is continued if it exists, and else started.
        client: A `dask.distributed.Client`, whose workers share the grid.

    Keyword Args:
        long, short, exit_long, exit_short: Rules, such as "ema(n) crosses_above sma(m)@1h".
        params: The values of each name: numbers, or text such as "6:200:2", whose stop is included.
        with_prices: Other series by name. With {"spy": frame}, rules read `spy.close`.
        where: Keeps the combinations that meet it, such as "fast < slow".
        rounding: How lengths such as n/2 become whole: "floor" or "nearest".
        tz, session_start: The zone of days and candles, by default the prices' own, and the time from
            which they count.
        fee: Per side: a fraction of the traded value, or text such as "0.045%". It can be swept, and a
            rebate is negative.
        fill: "next-open" or "close". The default is the next open where there are opens.
        stop_loss, take_profit, trailing_stop, slippage: A fraction, text such as "2%", a parameter's name,
            or several values to sweep. A stop may be a distance in price, such as "2 * atr(20)".
        max_bars: An exit signal at this many closes after the entry's. It can be swept likewise.
        reenter: After a stop, enter again without waiting for the entry to be false.
        flat_at: A local time, such as "15:55", by which each session's position is closed.
        size, risk, leverage: The share of equity put in at an entry, which may read series; or the share
            that the stop-loss loses; and the most that either may come to, by default 1.
        funding: A column with the rate that longs pay, and shorts receive, at a bar's open.
        pool: Each symbol trades in an account of its own, and a row has the mean of their daily returns.
        score, hold, rebalance: One account holds that many symbols with the highest scores, and chooses them
            anew each period, by default "1mo".
        start, end: The account's first and last time, or bar. Indicators still see the bars before.
            `start="warm"` is the first bar on which the rules of every row are defined.
        periods_per_year: For the Sharpe and Sortino ratios. By default it is counted in the prices.
        rank_by: The metric that names the winner, by default "total_return". "plateau(sharpe)" is its
            median over a row and its neighbours, which the table gains as the column `plateau`.
        permutations, seed: Sweeps that many shuffled histories, for `attrs["p_value"]`.
        pbo: Gives the probability of backtest overfitting as `attrs["pbo"]`.
        min_trades: Rows with fewer closed trades rank last, as do those that never took a position.
        check: Which rows are replayed on the reference: "sample", "full" or "off". A mismatch raises
            `NoAnswerError`.
        precision: "fp32" must pass a gate: `gate_fills` (0.1%), `gate_trades` (0.1%) and `gate_bps` (1).
        columns, symbol, adjust, file_tz, date_order, decimal, duplicates, bad_prices: As in `read_prices`.
        device, lane, threads, progress: As in `solve`.

    Returns:
        A row of metrics for each combination, indexed by the parameters. `attrs` says what happened.
    """
    require_pandas("sweep", as_frame)
    if each and not as_frame:
        raise InputError("each=True gives a DataFrame, so it cannot go with as_frame=False")
    if each and resume is not None:
        raise InputError("a checkpoint holds one sweep, so resume cannot go with each=True")
    here = {"devices": devices, "lanes": lanes, "lane": options.get("lane"), "resume": resume}
    if client is not None and (clashes := [name for name, value in here.items() if value is not None]):
        raise InputError(f"{clashes[0]} is for a sweep in this process, so it cannot go with a client")
    setup, spread = Setup(strategy, options, top), native_spread(devices, lanes, resume)
    symbols = gather_each(prices, options) if each else {"": gather(prices, options)}
    swept = sweep_here(spread, symbols, setup) if client is None else sweep_on(client, symbols, setup)
    return (
        _joined(symbols, setup, swept) if each else Table(symbols[""], setup, swept[0]).remembered(as_frame)
    )


def require_pandas(function: str, as_frame: bool) -> None:
    if as_frame:
        require("pandas", f"{function}, without as_frame=False,", "pandas")


class Table:
    def __init__(self, bars: Bars, setup: Setup, swept: Any, levels: Mapping[str, Any] | None = None) -> None:
        """`levels` are those of another table of the same grid."""
        self.rows, grid, self.places, facts, self.warnings, self.plateau = swept
        self.metrics = self.rows.view(METRICS)
        self.levels: Mapping[Any, NDArray[Any]] = levels or {
            name: labels(values) for name, values in grid.items()
        }
        winner = {name: level.dtype.type(facts["best"][name]).item() for name, level in self.levels.items()}
        self._facts = {"device_reason": "", **facts, "best": winner, "notes": [*bars.notes, *facts["notes"]]}
        self._swept = bars, setup

    def source(self) -> Source:
        return Source(*self._swept, self._facts)

    def remembered(self, as_frame: bool) -> Any:
        for warning in self.warnings:
            warn(warning)
        if as_frame:
            return self.frame()
        rows = self.records()
        remember(rows, self.source())
        return rows

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(_columns(self.rows, self.plateau), copy=False)
        if self.levels:
            index = _index(self.levels, self.places if self.places.size else None)
            table.index = index if len(self.levels) > 1 else index.get_level_values(0)
        table.attrs.update(self.attrs(with_source=True))
        return table

    def attrs(self, with_source: bool) -> dict[str, Any]:
        return self._facts | ({"best": Winner(self._facts["best"], self.source())} if with_source else {})

    def all_places(self) -> NDArray[np.intp]:
        return self.places.astype(np.intp) if self.places.size else np.arange(self.metrics.size)

    def records(self) -> NDArray[np.void]:
        columns = self._parameters() | _columns(self.rows, self.plateau)
        records = np.empty(self.metrics.size, [(name, column.dtype) for name, column in columns.items()])
        for name, column in columns.items():
            records[name] = column
        return records

    def _parameters(self) -> dict[str, Any]:
        if not self.levels:
            return {}
        choices = np.unravel_index(self.all_places(), [level.size for level in self.levels.values()])
        return {name: level[at] for (name, level), at in zip(self.levels.items(), choices, strict=True)}


def _columns(rows: NDArray[np.float64], plateau: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    metrics = rows.view(METRICS)
    return {name: metrics[name] for name in _native.METRICS} | ({"plateau": plateau} if plateau.size else {})


def _index(levels: Mapping[Any, Any], places: NDArray[np.intp] | None) -> "pd.MultiIndex":
    """Of the whole grid, or of those places in it."""
    import pandas as pd

    if places is None:
        return pd.MultiIndex.from_product(list[Any](levels.values()), names=list(levels))
    choices = np.unravel_index(places, [len(level) for level in levels.values()])
    codes, values = zip(*(pd.factorize(level, sort=True) for level in levels.values()), strict=True)
    codes = tuple(own[at] for own, at in zip(codes, choices, strict=True))
    return pd.MultiIndex(values, codes, names=list(levels)).remove_unused_levels()


def _warn_of_some(warnings: list[str], most: int = 5) -> None:
    for warning in warnings[:most]:
        warn(warning)
    if len(warnings) > most:
        warn(f"{len(warnings) - most} more warnings: see each symbol's notes and idle_combinations in attrs")


def _joined(symbols: Mapping[Any, Bars], setup: Setup, swept: list[Any]) -> "pd.DataFrame":
    import pandas as pd

    tables: list[Table] = []
    for bars, own in zip(symbols.values(), swept, strict=True):
        tables.append(Table(bars, setup, own, tables[0].levels if tables else None))
    _warn_of_some(
        [
            f"{symbol}: {text}"
            for symbol, table in zip(symbols, tables, strict=True)
            for text in table.warnings
        ]
    )
    rows, plateau = (
        np.concatenate(parts)
        for parts in zip(*((table.rows, table.plateau) for table in tables), strict=True)
    )
    joined = pd.DataFrame(_columns(rows, plateau), copy=False)
    places = (
        np.concatenate([table.all_places() for table in tables])
        if any(table.places.size for table in tables)
        else None
    )
    own = _index(tables[0].levels or {None: np.zeros(1, np.int64)}, places)
    counts = [table.metrics.size for table in tables]
    levels: Any = [pd.Index(list(symbols), tupleize_cols=False), *own.levels]
    codes: Any = [
        np.repeat(np.arange(len(tables), dtype=np.int32), counts),
        *(np.resize(at, len(joined)) for at in own.codes),
    ]
    joined.index = pd.MultiIndex(levels, codes, names=["symbol", *own.names], verify_integrity=False)
    attrs = (table.attrs(i < _native.CHARTED_SYMBOLS) for i, table in enumerate(tables))
    joined.attrs = {"symbols": dict(zip(map(attrs_key, symbols), attrs, strict=True))}
    return joined
