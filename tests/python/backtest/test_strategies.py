"""Columns, other series, indicators and stakes, against TA-Lib, vectorbt and pandas."""

from datetime import time

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import headroom
from support import random_bars

CROSSING = {"long": "sma(8) crosses_above sma(30)", "exit_long": "sma(8) crosses_below sma(30)"}


@pytest.fixture
def bars():
    return random_bars(3000).assign(volume=np.random.default_rng(2).integers(1, 1000, 3000))


def holds(prices, rule, **options):
    """Where the rule is true, as the kernels and the reference both find."""
    position = headroom.trace(prices, long=rule, fill="close", **options).equity.position
    swept = headroom.sweep(prices, long=rule, fill="close", **options)
    assert swept.exposure.iloc[0] == pytest.approx(position.mean())
    return position.to_numpy() == 1


def assert_is(bars, value, expected, **options):
    frame = bars.assign(expected=expected)
    defined = frame.expected.notna().to_numpy()
    assert defined.mean() > 0.9
    assert (holds(frame, f"abs({value} - expected) < 1e-7 * (1 + abs(expected))", **options) == defined).all()
    assert (holds(frame, f"{value} > -1e30", **options) == defined).all()


@pytest.mark.parametrize(
    ("value", "name", "inputs", "arguments"),
    [
        ("roc(12)", "ROC", "close", [12]),
        ("stoch(14, 3)", "STOCHF", "high low close", [14, 3]),
        ("adx(14)", "ADX", "high low close", [14]),
        ("plus_di(9)", "PLUS_DI", "high low close", [9]),
        ("minus_di", "MINUS_DI", "high low close", []),
        ("sar", "SAR", "high low", []),
        ("sar(0.05, 0.3)", "SAR", "high low", [0.05, 0.3]),
        ("cci(20)", "CCI", "high low close", [20]),
        ("mfi", "MFI", "high low close volume", []),
        ("obv", "OBV", "close volume", []),
        ("linreg_slope(25)", "LINEARREG_SLOPE", "close", [25]),
        ("correl(high, volume, 30)", "CORREL", "high volume", [30]),
        ("log(close)", "LN", "close", []),
    ],
)
def test_indicators_are_ta_libs(bars, value, name, inputs, arguments):
    talib = pytest.importorskip("talib")
    expected = getattr(talib, name)(*(bars[column].to_numpy(float) for column in inputs.split()), *arguments)
    assert_is(bars, value, expected[1] if isinstance(expected, tuple) else expected)


def test_other_indicators_follow_their_definitions(bars):
    close, volume, window = bars.close, bars.volume, bars.close.rolling(20)
    assert_is(bars, "zscore(20)", (close - window.mean()) / window.std(ddof=0))
    assert_is(bars, "vwma(20)", (close * volume).rolling(20).sum() / volume.rolling(20).sum())
    assert_is(bars, "if(close > open, high, -low)", bars.high.where(close > bars.open, -bars.low))
    days = bars.index.tz_convert("Asia/Tokyo").date
    turnover = ((bars.high + bars.low + close) / 3 * volume).groupby(days).cumsum()
    assert_is(bars, "vwap", turnover / volume.groupby(days).cumsum(), tz="Asia/Tokyo")


def test_supertrend_is_pines(bars):
    high, low, close = (bars[name].to_numpy() for name in ("high", "low", "close"))
    ranges = np.fmax(high, bars.close.shift()) - np.fmin(low, bars.close.shift())
    atr = pd.concat([pd.Series([ranges[:10].mean()]), ranges[10:]]).ewm(alpha=0.1, adjust=False).mean()
    lower, upper = ((high + low)[9:] / 2 + side * 3 * atr.to_numpy() for side in (-1, 1))
    line = upper.copy()
    for i in range(1, line.size):
        if lower[i] <= lower[i - 1] <= close[i + 8]:
            lower[i] = lower[i - 1]
        if upper[i] >= upper[i - 1] >= close[i + 8]:
            upper[i] = upper[i - 1]
        rises = close[i + 9] > upper[i] if line[i - 1] == upper[i - 1] else close[i + 9] >= lower[i]
        line[i] = lower[i] if rises else upper[i]
    assert_is(bars, "supertrend", np.r_[np.full(9, np.nan), line])


def test_a_path_indicator_on_closed_candles_is_that_of_longer_bars(bars):
    talib = pytest.importorskip("talib")
    candles = bars.resample("4h").agg({"high": "max", "low": "min"})
    assert_is(
        bars,
        "sar@4h.closed",
        talib.SAR(candles.high, candles.low).shift().reindex(bars.index, method="ffill"),
    )


def test_the_clock_is_local(bars):
    local = bars.tz_convert("America/New_York")
    at = local.index
    found = holds(local, "time >= 9:30 and time < 16 and weekday < 5 and day != 13 and month > 2")
    assert (
        found == ((at.hour >= 10) & (at.hour < 16) & (at.weekday < 5) & (at.day != 13) & (at.month > 2))
    ).all()


@pytest.mark.parametrize("write", ["frame", "csv", "european", "reversed", "parts", "parquet"])
def test_a_column_is_read_by_its_name(bars, tmp_path, write):
    bars["My signal"] = np.random.default_rng(3).normal(size=len(bars)).round(3)
    bars["flag"] = bars.close > bars.open
    bars["remark"] = "text"
    bars.iloc[::7, bars.columns.get_loc("My signal")] = np.nan
    prices = [tmp_path / "a.csv", tmp_path / "b.csv"][: 2 if write == "parts" else 1]
    for path, part in zip(prices, [bars[:2000], bars[1500:]] if write == "parts" else [bars], strict=True):
        if write == "parquet":
            part.to_parquet(path)
        else:
            part[:: -1 if write == "reversed" else 1].to_csv(
                path, **({"sep": ";", "decimal": ","} if write == "european" else {})
            )
    found = holds(bars if write == "frame" else prices, "not `my signal` >= -0.2 and Flag == 1")
    assert (found == ((bars["My signal"] < -0.2) & bars.flag)).all()
    assert list(headroom.read_prices(prices, extra_columns=["flag"]))[-1] == "flag"


@pytest.mark.parametrize(("length", "shift"), [("1h", "0h"), ("1h", "20min"), ("4h", "1h"), ("15min", "0h")])
def test_another_series_shows_its_latest_bar_that_has_ended(bars, length, shift):
    opens = pd.date_range(bars.index[0] + pd.Timedelta(shift), bars.index[-1], freq=length)
    other = random_bars(len(opens), seed=5).set_axis(opens).assign(mood=np.arange(len(opens)))
    by_end = other.set_axis(opens + pd.Timedelta(length))
    seen = by_end.reindex(bars.index + pd.Timedelta("1h"), method="ffill").set_axis(bars.index)
    others = {"spy": other.tz_convert("Asia/Tokyo")}
    assert_is(
        bars, "sma(spy.close, 5) + spy.mood", seen.close.rolling(5).mean() + seen.mood, with_prices=others
    )


def test_a_daily_series_is_seen_from_the_end_of_its_date(bars):
    local = bars.tz_convert("America/Los_Angeles")
    daily = pd.Series(np.arange(1.0, 201), pd.date_range("2024-02-01", periods=200))
    ends = (local.index + pd.Timedelta("1h")).tz_localize(None).floor("D")
    assert_is(local, "index.close", daily.shift().reindex(ends).to_numpy(), with_prices={"index": daily})


def test_a_week_named_after_its_friday_sees_no_later_day():
    daily = pd.Series(np.arange(1.0, 301), pd.bdate_range("2024-01-01", periods=300))
    weekly = daily.resample("W-FRI").last().to_frame("close")
    assert_is(weekly, "days.close", weekly.close, with_prices={"days": daily})


def test_a_long_bar_ends_an_hour_later_when_the_clocks_go_back():
    hours = pd.date_range("2024-10-28", "2024-11-08", freq="h", tz="America/New_York")
    close = pd.Series(np.arange(1.0, len(hours) + 1), hours)
    ends = close.at_time("16:00")
    sessions = pd.Series(ends.to_numpy()[1:], ends.index[:-1] + pd.Timedelta("1h"))
    found = holds(close, "fx.close >= close", with_prices={"fx": sessions})
    assert list(hours[found]) == list(ends.index[1:])


def test_a_sessions_last_bar_sees_nothing_after_the_hour():
    halves = pd.date_range("2024-01-02", "2024-01-09", freq="30min", tz="America/New_York")
    future = pd.Series(np.arange(1.0, len(halves) + 1), halves)
    stock = future.between_time("09:30", "15:30").resample("1h", offset="30min").last().dropna()
    assert holds(stock, "future.close == close", with_prices={"future": future}).all()


@pytest.mark.parametrize(
    "days", [lambda days: days[days.index.weekday < 5], lambda days: days.shift(16, freq="h")]
)
def test_daily_bars_with_an_unknown_close_take_no_shorter_ones(bars, days):
    whole = bars.close.resample("D").last()
    assert holds(whole, "hours.close == close", with_prices={"hours": bars}).all()
    with pytest.raises(headroom.InputError, match="at what time of day they close"):
        headroom.sweep(days(whole), long="hours.close > close", with_prices={"hours": bars})


def test_a_doubtful_strategy_gets_a_warning(bars):
    with pytest.warns(UserWarning, match="spy ends early, so the last 2901 bars"):
        headroom.sweep(bars, long="spy.close > 0", with_prices={"spy": bars[:100]})
    with pytest.warns(UserWarning, match="size of 3 is cut to the leverage, which is 2"):
        headroom.sweep(bars, long="close > 0", size=[1, 3], leverage=2)


def test_a_column_settles_the_decimal_mark_and_may_hold_percentages(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("date;close;x;Change %;day\n2024-01-01;7;0,125;1,5%;3\n2024-01-02;8;-0,5;-2%;4\n")
    frame = headroom.read_prices(path, extra_columns=["x", "Change %", "day"])
    assert frame.to_numpy().tolist() == [[7, 0.125, 0.015, 3], [8, -0.5, -0.02, 4]]
    path.write_text("date,close,x\n2024-01-01,7,-inf\n")
    with pytest.raises(headroom.InputError, match="line 2: '-inf' in column 'x'"):
        headroom.sweep(path, long="x > 0")


def vectorbt_account(bars, side, **options):
    vectorbt = pytest.importorskip("vectorbt")
    gap = bars.close.rolling(8).mean() - bars.close.rolling(30).mean()
    entries, exits = (gap > 0) & (gap.shift() <= 0), (gap < 0) & (gap.shift() >= 0)
    return vectorbt.Portfolio.from_signals(
        bars.close,
        entries,
        exits,
        direction=f"{side}only",
        open=bars.open,
        high=bars.high,
        low=bars.low,
        size_type="percent",
        stop_entry_price="fillprice",
        stop_exit_price="stopmarket",
        freq="1h",
        **options,
    )


@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize("stop", ["stop_loss", "take_profit"])
def test_distances_and_sizes_agree_with_vectorbt(bars, side, stop):
    distance = 2 * pytest.importorskip("talib").ATR(bars.high, bars.low, bars.close, 20)
    size = (0.005 * bars.close / distance).clip(upper=1)
    theirs = {"sl_stop" if stop == "stop_loss" else "tp_stop": distance / bars.close}
    peer = vectorbt_account(bars, side, size=size, fees=0.0005, **theirs)
    rules = {side: CROSSING["long"], f"exit_{side}": CROSSING["exit_long"], stop: "2 * atr(20)"}
    for sizing in [
        {"size": "0.5% * close / (2 * atr(20))"},
        *([{"risk": "0.5%"}] if stop == "stop_loss" else []),
    ]:
        row = headroom.sweep(bars, **rules, **sizing, fee=0.0005, fill="close").iloc[0]
        assert row.trades == peer.trades.closed.count() > 20
        assert abs(row.total_return - peer.total_return()) <= 1e-10
        assert abs(row.max_drawdown + peer.max_drawdown()) <= 1e-10
        trades = headroom.trace(bars, **rules, **sizing, fee=0.0005, fill="close").trades
        assert (trades.exit != "rule").sum() > 5
        assert np.allclose(trades["size"], size[trades.entry_time])


def test_cagr_and_calmar_agree_with_vectorbt(bars):
    peer = vectorbt_account(bars, "long", size=1.0)
    row = headroom.sweep(bars, **CROSSING, fill="close").iloc[0]
    returns = peer.returns().vbt.returns(freq="1h", year_freq="365d")
    assert row.cagr == pytest.approx(returns.annualized(), rel=1e-9)
    assert row.calmar == pytest.approx(returns.calmar_ratio(), rel=1e-9)


def days_of(**columns):
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=len(columns["close"])), dtype=float)


@pytest.mark.parametrize(
    ("side", "expected"), [("long", 0.6 - 0.033 + 0.048), ("short", -0.6 + 0.033 - 0.048)]
)
def test_funding_is_paid_on_the_leveraged_value_at_the_open(side, expected):
    prices = days_of(open=[9, 10, 11, 8], close=[9, 10, 9, 12], rate=[0.1, 0.1, 0.01, -0.02])
    row = headroom.sweep(prices, **{side: "close > 0"}, leverage=3, funding="rate").iloc[0]
    assert row.total_return == pytest.approx(expected)
    assert row.open_pnl_pct == pytest.approx(100 * expected / 3)


def test_reenter_does_not_wait_for_the_entry_to_be_false():
    prices = days_of(close=[100, 90, 80, 81])
    trades = [
        headroom.sweep(prices, long="close > 0", stop_loss="5%", reenter=on).trades[0] for on in (False, True)
    ]
    assert trades == [1, 2]


def test_a_trade_that_only_earns_its_fees_is_neither_a_win_nor_a_loss():
    close = np.linspace(3, 3.1, 200)
    prices = days_of(close=close, high=1.01 * close, low=close)
    row = headroom.sweep(prices, long="close > 0", take_profit="0.2%", fee="0.1%", reenter=True).iloc[0]
    assert (row.trades, row.win_rate) == (199, 0)
    assert np.isnan(row.profit_factor)


def test_a_swept_fee_gives_the_rows_of_fixed_ones(bars):
    fees = [-0.0002, 0, 0.001]
    swept = headroom.sweep(bars, **CROSSING, fee=fees)
    fixed = pd.concat([headroom.sweep(bars, **CROSSING, fee=fee) for fee in fees])
    assert_frame_equal(swept, fixed.set_axis(swept.index), rtol=1e-10)
    assert_frame_equal(swept, headroom.sweep(bars, **CROSSING, fee="-0.02%,0,0.1%"))
    assert swept.total_return.is_monotonic_decreasing


@pytest.mark.parametrize(("fill", "last"), [("next-open", time(15, 55)), ("close", time(15, 50))])
def test_a_session_ends_flat_even_when_it_closes_early(fill, last):
    clock = pd.date_range("2024-03-07", "2024-03-13", freq="5min", tz="America/New_York")
    prices = random_bars(len(clock)).set_axis(clock).between_time("09:30", "15:55")
    prices = prices[(prices.index.day != 11) | (prices.index.hour < 13)]
    options = {"long": "close > 0", "flat_at": "15:55", "fill": fill}
    trades = headroom.trace(prices, **options).trades
    assert list(trades.exit_time.dt.time) == [last] * 4 + [time(12, 55), last]
    assert set(trades.exit) == {"flat-at"}
    assert headroom.sweep(prices, **options).trades[0] == 6


def test_walk_forward_and_shards_carry_columns_series_and_stakes(bars, tmp_path):
    bars["signal"] = bars.close.diff()
    options = {
        "long": "sma(signal, n) > 0 and spy.close > sar(k / 100)",
        "params": {"n": [3, 9, 27], "k": [1, 2]},
        "stop_loss": "k * atr",
        "risk": "1%",
        "fee": [0, 0.001],
        "flat_at": time(21),
        "reenter": True,
        "with_prices": {"spy": bars.close.resample("4h").last()},
    }
    for index in 1, 2:
        headroom.sweep_shard(bars, shard=f"{index}/2", output=tmp_path / str(index), **options)
    assert_frame_equal(headroom.merge(tmp_path.iterdir()), headroom.sweep(bars, **options), check_exact=True)
    headroom.sweep_shard(bars.assign(signal=1.0), shard="2/2", output=tmp_path / "2", **options)
    with pytest.raises(headroom.InputError, match="further columns"):
        headroom.merge(tmp_path.iterdir())
    study = headroom.walk_forward(bars, windows=1, **options)
    winner = {name: study.folds[name][0] for name in ("n", "k")}
    alone = options | {"params": winner, "fee": study.folds.fee[0], "start": study.folds.test_start[0]}
    assert_frame_equal(study.out_of_sample.trades, headroom.trace(bars, **alone).trades)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"long": "close > volume2", "params": {"volume2": 1}}, "both a column and a parameter"),
        ({"long": "rsi < 30"}, "write `rsi` for the column, or else rsi()"),
        ({"long": "remark > 0"}, "no column of numbers"),
        ({"long": "spy.close > 0"}, "no other series named 'spy'"),
        ({"long": "time > 25:00"}, "time of day from 00:00 to 23:59\n  time > 25:00\n         ^"),
        ({"long": "if(close > 0, 1) > 0"}, "write if(condition, value, otherwise)"),
        ({"long": "correl(20) > 0"}, "write correl([source,] other, length=30)"),
        ({"long": "cci(5000) > 0"}, "from 1 to 1000"),
        ({"long": "zscore(" * 12 + "close" + ", 3)" * 12 + " > 0"}, "nests too many"),
        ({"stop_loss": "low - close"}, "a distance must be positive"),
        ({"stop_loss": "2 * atx(3)"}, "stop_loss: unknown indicator 'atx'"),
        ({"size": "low - close"}, "a size must be at least 0"),
        ({"risk": "1%"}, "needs stop_loss"),
        ({"risk": "1%", "stop_loss": "1%", "size": 1}, "cannot go with size"),
        ({"leverage": "close"}, "made of numbers and parameters"),
        ({"risk": "1%", "stop_loss": [0, 0.02]}, "cannot be 0"),
        ({"leverage": 0}, "above 0"),
        ({"funding": "remark"}, "names no column of numbers"),
        ({"flat_at": "noon"}, "no time of day"),
        (
            {"with_prices": {"old": pd.Series(1.0, pd.date_range("1999", periods=9))}},
            "old: it never overlaps",
        ),
        (
            {"with_prices": {"x": pd.Series(1.0, pd.date_range("2024-03", periods=9, freq="h"))}},
            "pass file_tz",
        ),
    ],
)
def test_a_mistake_is_named(bars, options, cause):
    with pytest.raises(headroom.InputError) as refusal:
        headroom.sweep(bars.assign(volume2=1, rsi=50, remark="text"), **{"long": "close > 0", **options})
    assert cause in str(refusal.value)


def test_a_rule_may_keep_a_parameter_named_as_a_term(bars):
    named = headroom.sweep(bars, long="close > sma(size)", params={"size": [5, 9]})
    assert_frame_equal(
        named.rename_axis("n"), headroom.sweep(bars, long="close > sma(n)", params={"n": [5, 9]})
    )
