"""The keywords that `sweep`, `trace` and `walk_forward` share."""

import copy
import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, time, tzinfo
from decimal import Decimal, InvalidOperation
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from headroom import _native
from headroom._backtest.prices import Reading, zone_name
from headroom._errors import InputError, warn
from headroom._lanes import Lane, visiting
from headroom._request import Place, Progress, requesting

Values: TypeAlias = Iterable[float] | float | str
Moment: TypeAlias = str | int | date | np.datetime64

_RULES = ("long", "short", "exit_long", "exit_short")
_STOPS = ("stop_loss", "take_profit", "trailing_stop")
_TERMS = (*_STOPS, "slippage", "max_bars", "fee", "size", "risk", "leverage", "hold")
_NOT_FOR_THE_ENGINE = {
    *Reading.__annotations__,
    "params",
    "with_prices",
    "pool",
    "device",
    "lane",
    "threads",
    "progress",
}
_UNUSUAL = {"fee": 0.01, "slippage": 0.01, "take_profit": 1.0, "risk": 0.25}


class Options(Reading, total=False):
    long: str | None
    short: str | None
    exit_long: str | None
    exit_short: str | None
    timeframe: str | None
    params: Mapping[str, Values] | None
    where: str | None
    rounding: Literal["floor", "nearest"]
    tz: str | tzinfo | None
    session_start: str
    fee: Values
    fill: Literal["auto", "next-open", "close"]
    stop_loss: Values | None
    take_profit: Values | None
    trailing_stop: Values | None
    slippage: Values | None
    max_bars: Values | None
    reenter: bool
    flat_at: str | time | None
    size: Values | None
    risk: Values | None
    leverage: Values | None
    funding: str | None
    with_prices: Mapping[str, Any] | None
    pool: bool
    score: str | None
    hold: Values | None
    rebalance: str | int | None
    start: Moment | None
    end: Moment | None
    periods_per_year: float | None
    rank_by: str
    min_trades: int
    permutations: int
    seed: int
    pbo: bool
    check: Literal["sample", "full", "off"]
    precision: Literal["fp64", "fp32"]
    gate_fills: float | str
    gate_trades: float | str
    gate_bps: float
    device: str
    lane: Lane | None
    threads: int
    progress: Progress


def _advice(keyword: str) -> str:
    if keyword in ("walk_forward", "windows", "expanding"):
        return "call headroom.walk_forward(..., windows=5)"
    if keyword == "each":
        return "only sweep takes it: pass one symbol's prices, or choose one with symbol="
    if near := difflib.get_close_matches(keyword, Options.__annotations__, 1, 0.8):
        return f"did you mean {near[0]!r}?"
    return f"if it is a rule's parameter, write params={{{keyword!r}: ...}}"


class Setup:
    """A strategy and its options, ready for any prices."""

    def __init__(
        self,
        strategy: str | None,
        options: Options,
        top: int | None = None,
        stored: _native.Backtests | None = None,
    ) -> None:
        """`stored` is the sweep of some shards, whose options hold unless others are given."""
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}: {_advice(min(unknown))}")
        self._given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        params = self._given.get("params", {})
        if not hasattr(params, "items") or not all(isinstance(name, str) for name, _ in params.items()):
            raise InputError("params maps names to their values, as {'n': range(6, 200)}")
        _native.require_small_grid([text for item in params.items() if (text := _as_text(*item))])
        self._grid = {name: _values(name, values) for name, values in params.items()}
        # Only what was given goes to the library, which has the defaults.
        self._fields = {
            name: (_READERS.get(name) or _text)(name, value)
            for name, value in self._given.items()
            if name not in _NOT_FOR_THE_ENGINE and name not in _TERMS
        }
        self._fields |= self._built_in(strategy)
        self._fields |= {name: self._term(name) for name in _TERMS if name in self._given}
        if (fee := self._fields.pop("fee", None)) is not None:
            try:
                self._fields["fee"] = _fraction("fee", fee)
            except InputError:
                self._fields["fees"] = fee  # Several values, or a parameter.
        if top is not None:
            self._fields["top"] = whole_number("top", top, least=1)
        self._stored = stored
        for name in _UNUSUAL.keys() & self._given.keys():
            _doubt_fraction(name, self._given[name])

    def for_worker(self) -> "Setup":
        """To be pickled. A worker runs a task on each of its threads, so each takes one unless told."""
        setup = copy.copy(self)
        device, threads = self._given.get("device", "auto"), self._given.get("threads") or 1
        setup._given = {"device": device, "threads": threads, "progress": False}
        return setup

    def value_count(self) -> int:
        return sum(values.size for values in self._grid.values()) or 1

    @contextmanager
    def running(self) -> Iterator[tuple[_native.Backtests, _native.Request]]:
        backtests = _native.Backtests(self._fields, self._grid, self._stored)
        threads, progress = self._given.get("threads", 0), self._given.get("progress")
        with (
            visiting(self._given.get("lane"), self._given.get("device", "auto")) as visit,
            requesting("sweeping", Place.for_host_input(visit.device), threads, progress) as request,
        ):
            yield backtests, request

    def narrowed(self, combination: Mapping[str, float], start: str) -> "Setup":
        """For a trace of that combination. It holds on to no lane and no callback."""
        setup = copy.copy(self)
        setup._grid = {name: np.array([value], np.float64) for name, value in combination.items()}
        setup._fields = self._fields | {"start": start}
        setup._given = {"device": "cpu", "progress": False}
        return setup

    def _built_in(self, strategy: str | None) -> dict[str, str]:
        if strategy is None:
            if "timeframe" in self._given:
                raise InputError("timeframe belongs to a built-in strategy; in a rule, write sma(n)@1h")
            return {}
        if any(self._fields.get(name) for name in _RULES):
            raise InputError("give a strategy or your own rules, not both")
        if isinstance(strategy, str) and any(sign in strategy for sign in "<>=("):
            raise InputError(f"strategy names a built-in one; for a rule, write long={strategy!r}")
        rules = _native.strategy_rules(strategy, self._fields.get("timeframe", ""))
        if "n" not in self._grid:
            raise InputError(f"{strategy} needs values for n, as in params={{'n': range(6, 200)}}")
        return dict(zip(_RULES, rules, strict=True))

    def _term(self, name: str) -> str:
        term = self._given[name]
        if isinstance(term, str):
            return term
        if not isinstance(term, Iterable):
            return repr(_fraction(name, term))
        values = _values(name, term)
        # A parameter of that name may narrow them, as for a trace.
        if not np.isin(self._grid.setdefault(name, values), values).all():
            raise InputError(f"{name} is given twice, with different values")
        return name


def labels(values: NDArray[np.float64]) -> NDArray[Any]:
    """A parameter's values, as integers where they all are."""
    whole = (values == np.round(values)).all() and (np.abs(values) < 2.0**53).all()
    return values.astype(np.int64) if whole else values


def _text(name: str, given: Any) -> str:
    if not isinstance(given, str):
        example = "close > sma(n)" if name in _RULES else "sample" if name == "check" else None
        like = f", such as {example!r}" if example else ""
        raise InputError(f"{name} is text{like}, not {type(given).__name__}")
    return given


def whole_number(name: str, given: Any, least: int = 0) -> int:
    if isinstance(given, bool) or not (isinstance(given, Integral) and least <= int(given) < 2**63):
        raise InputError(f"{name} is a {'positive ' if least else ''}whole number, not {given!r}")
    return int(given)


def _switch(name: str, given: Any) -> bool:
    if given not in (True, False):
        raise InputError(f"{name} is True or False, not {given!r}")
    return bool(given)


def _positive(name: str, given: Any) -> float:
    if not (isinstance(given, Real) and float(given) > 0):
        raise InputError(f"{name} is a positive number, not {given!r}")
    return float(given)


def _moment(name: str, given: Any) -> str:
    if isinstance(given, Integral):
        return f"bar:{given}"
    if isinstance(given, np.datetime64):
        return str(given).partition(".")[0]
    if isinstance(given, date):
        return given.isoformat(timespec="seconds") if isinstance(given, datetime) else given.isoformat()
    if not isinstance(given, str):
        raise InputError(f"{name} is a time such as '2023-06-01', or a bar's number, not {given!r}")
    return given


def _as_text(name: str, values: Values) -> str | None:
    """A range too, so that a huge one is refused before it is built."""
    if isinstance(values, range) and values:
        return f"{name}={values[0]}:{values[-1]}:{values.step}"
    return f"{name}={values}" if isinstance(values, str) else None


def _values(name: str, values: Values) -> NDArray[np.float64]:
    if text := _as_text(name, values):
        return np.asarray(_native.parse_parameter(text))
    try:
        if isinstance(values, list | tuple):
            values = [_fraction(name, x) if isinstance(x, str) else x for x in values]
        return np.fromiter(values if isinstance(values, Iterable) else [values], np.float64)
    except (TypeError, ValueError):
        raise InputError(f"the values of parameter {name} must be numbers") from None


def _doubt_fraction(name: str, given: Any) -> None:
    """A number that large was probably meant as a percentage."""
    try:
        share = float(str(given))
    except ValueError:
        return
    if share >= _UNUSUAL[name]:
        meaning = f"{100 * share:g}%{' a side' if name == 'fee' else ''}"
        warn(f"{name}={given} is {meaning}; for {given}%, write '{given}%'")


def _fraction(name: str, value: Any) -> float:
    try:
        if isinstance(value, str) and value.endswith("%"):
            return float(Decimal(value[:-1]) / 100)  # In decimal, so that "0.045%" is exactly 0.00045.
        return float(value)
    except (InvalidOperation, TypeError, ValueError):
        raise InputError(
            f"{name} is a fraction or a percentage, as 0.00045 or '0.045%', not {value!r}"
        ) from None


# Any other option is text.
_READERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("gate_fills", "gate_trades", "gate_bps"), _fraction),
    **dict.fromkeys(("start", "end"), _moment),
    "tz": lambda _, zone: zone_name(zone),
    **dict.fromkeys(("min_trades", "permutations", "seed"), whole_number),
    **dict.fromkeys(("reenter", "pbo"), _switch),
    "rebalance": lambda _, given: str(given),
    "flat_at": lambda name, given: f"{given:%H:%M}" if isinstance(given, time) else _text(name, given),
    "periods_per_year": _positive,
}
