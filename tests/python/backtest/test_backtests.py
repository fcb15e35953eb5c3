"""Stops, timeframes and the guards, against vectorbt, pandas and SciPy."""

import string
from datetime import date

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import headroom
from support import random_bars, random_walk

CROSSING = {"long": "sma(n) crosses_above sma(30)", "short": "sma(n) crosses_below sma(30)"}


@pytest.fixture
def bars():
    return random_bars(3000)


def crossings(bars, n):
    gap = bars.close.rolling(n).mean() - bars.close.rolling(30).mean()
    return (gap > 0) & (gap.shift() <= 0), (gap < 0) & (gap.shift() >= 0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"stop_loss": 0.004}, {"sl_stop": 0.004}),
        ({"take_profit": 0.006}, {"tp_stop": 0.006}),
        ({"trailing_stop": 0.008}, {"sl_stop": 0.008, "sl_trail": True}),
        ({"stop_loss": 0.01, "take_profit": 0.02}, {"sl_stop": 0.01, "tp_stop": 0.02}),
    ],
)
@pytest.mark.parametrize("side", ["long", "short"])
def test_stops_agree_with_vectorbt(bars, device, side, ours, theirs):
    # One side at a time, since vectorbt drops a signal on the bar of a stop.
    vectorbt = pytest.importorskip("vectorbt")
    other = "short" if side == "long" else "long"
    rules = {side: CROSSING[side], f"exit_{side}": CROSSING[other]}
    options = {"params": {"n": 8}, "fee": 0.0005, "slippage": 0.0002, "fill": "close", "device": device}
    row = headroom.sweep(bars, **rules, **ours, **options).iloc[0]
    signals = dict(zip(["long", "short"], crossings(bars, 8), strict=True))
    peer = vectorbt.Portfolio.from_signals(
        bars.close,
        signals[side],
        signals[other],
        direction=f"{side}only",
        open=bars.open,
        high=bars.high,
        low=bars.low,
        fees=0.0005,
        slippage=0.0002,
        stop_entry_price="fillprice",
        stop_exit_price="stopmarket",
        freq="1h",
        **theirs,
    )
    assert row.trades == peer.trades.closed.count() > 20
    assert abs(row.total_return - peer.total_return()) <= 1e-10
    assert abs(row.max_drawdown + peer.max_drawdown()) <= 1e-10
    trades = headroom.trace(bars, **rules, **ours, **options).trades.query("exit != 'open'")
    assert (trades.exit != "rule").sum() > 5
    assert np.allclose(trades.exit_price, peer.trades.closed.values["exit_price"], rtol=1e-12, atol=0)


def test_a_crossing_with_stops_alone_agrees_with_vectorbt(bars, device):
    vectorbt = pytest.importorskip("vectorbt")
    options = {"long": CROSSING["long"], "params": {"n": 8}, "fill": "close", "device": device}
    row = headroom.sweep(bars, stop_loss=0.01, take_profit=0.015, **options).iloc[0]
    prices = {name: bars[name] for name in ("open", "high", "low")}
    peer = vectorbt.Portfolio.from_signals(
        bars.close, crossings(bars, 8)[0], sl_stop=0.01, tp_stop=0.015, freq="1h", **prices
    )
    assert row.trades == peer.trades.closed.count() > 10
    assert abs(row.total_return - peer.total_return()) <= 1e-10
    with pytest.raises(headroom.InputError, match=r"give exit_long=?, max_bars"):
        headroom.sweep(bars, **options)


@pytest.mark.parametrize(("spacing", "periods"), [("B", 252), ("D", 365), ("W", 52), ("MS", 12), ("QS", 4)])
def test_the_sharpe_ratio_of_long_bars_agrees_with_pandas(device, spacing, periods):
    close = pd.Series(random_walk(200), pd.date_range("1990", periods=200, freq=spacing))
    returns = close.pct_change().fillna(0)
    table = headroom.sweep(close, long="close > 0", device=device)
    assert table.attrs["periods_per_year"] == periods
    assert table.sharpe.item() == pytest.approx(returns.mean() / returns.std() * periods**0.5, rel=1e-10)


def test_days_are_the_sessions_of_the_frames_own_zone(bars, device):
    close = bars.close.tz_convert("Asia/Tokyo")
    days = close.groupby((close.index - pd.Timedelta(hours=9)).date).last()
    returns = (days / days.shift(fill_value=close.iloc[0]) - 1).to_numpy()
    table = headroom.sweep(close, long="close > 0", session_start="09:00", device=device)
    assert table.attrs["tz"] == "Asia/Tokyo"
    assert table.sharpe.item() == pytest.approx(returns.mean() / returns.std(ddof=1) * 365**0.5, rel=1e-10)


def test_an_average_over_gaps_agrees_with_pandas(bars, device):
    bars.loc[bars.index[40::7]] = bars.close.iloc[40::7].to_numpy()[:, None]  # Bars without a range.
    share = (bars.close - bars.low) / (bars.high - bars.low)
    seeded = pd.concat([pd.Series([share[:9].mean()], share.index[8:9]), share[9:]])
    expected = (seeded.ewm(span=9, adjust=False, ignore_na=True).mean() > 0.5).reindex(
        bars.index, fill_value=False
    )
    options = {"long": "ema((close - low) / (high - low), 9) > 0.5", "fill": "close", "device": device}
    assert (headroom.trace(bars, **options).equity.position == expected).all()
    assert headroom.sweep(bars, **options).exposure.item() == expected.mean()


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("2024-03", "2024-04-30"),
        (date(2024, 3, 1), pd.Timestamp("2024-05-01 01:00", tz="Europe/Berlin")),
        (240, np.datetime64("2024-04-30T23:00")),
    ],
)
def test_an_account_covers_its_span_and_its_rules_see_the_bars_before(bars, device, start, end):
    options = {"long": "close > sma(200)", "fill": "close", "start": start, "end": end, "device": device}
    held = (bars.close > bars.close.rolling(200).mean())["2024-03":"2024-04"]
    growth = (1 + bars.close.pct_change()[held.index] * held.shift(fill_value=False)).prod()
    assert headroom.sweep(bars, **options).total_return.item() == pytest.approx(growth - 1, abs=1e-12)
    assert (headroom.trace(bars, **options).equity.position == held).all()


def test_max_bars_is_swept_like_a_stop_and_min_trades_picks_among_the_busy(bars, device):
    options = {"long": CROSSING["long"], "params": {"n": 8}, "device": device}
    table = headroom.sweep(bars, max_bars=[1, 5, 900], rank_by="exposure", min_trades=10, **options)
    assert table.attrs["best"] == {"n": 8, "max_bars": 5}
    trades = headroom.trace(bars, max_bars=5, **options).trades.query("exit != 'open'")
    assert set(trades.exit_time - trades.entry_time) == {pd.Timedelta(hours=5)}
    assert set(trades.exit) == {"max-bars"}


@pytest.mark.parametrize("closed", [False, True])
def test_a_daily_session_is_the_indicator_recomputed_on_what_is_known(bars, device, closed):
    bars = bars[:800].drop(bars.index[300:380])  # Summer time begins at bar 463.
    local = bars.index.tz_convert("America/New_York").tz_localize(None)
    sessions = (local - pd.Timedelta(hours=17)).date

    def average_at(bar):
        closes = bars.close[: bar + 1].groupby(sessions[: bar + 1]).last().to_numpy()
        known = closes[:-1] if closed else closes
        return np.average(known[-4:], weights=[1, 2, 3, 4]) if known.size >= 4 else np.nan

    expected = bars.close.to_numpy() > [average_at(bar) for bar in range(len(bars))]
    options = {"long": "close > wma(4)@1d" + ".closed" * closed, "fill": "close", "device": device}
    options |= {"tz": "America/New_York", "session_start": "17:00"}
    assert (headroom.trace(bars, **options).equity.position == expected).all()
    assert headroom.sweep(bars, **options).exposure.item() == expected.mean()


def test_the_built_in_strategy_holds_only_while_both_timeframes_agree(bars):
    def positions(*strategy, **options):
        return headroom.trace(bars, *strategy, params={"n": 12}, **options).equity.position

    def side(frame):
        above, below = (positions(long=f"hma3(n){frame} {sign} hma(n){frame}") for sign in "><")
        return above - below

    base, higher = side(""), side("@4h")
    assert (positions("hma-hma3-mtf", timeframe="4h") == base.where(base == higher, 0)).all()


def test_the_deflated_sharpe_ratio_follows_its_formula(bars):
    table = headroom.sweep(bars, **CROSSING, params={"n": range(2, 25)}, rank_by="sharpe")
    assert table.attrs["best"] == {"n": table.sharpe.idxmax()}
    equity = headroom.trace(bars, **CROSSING, params=table.attrs["best"]).equity.equity
    first_fill = 31  # The rules are defined from the bar before.
    held = (bars.close / bars.open.iloc[first_fill]).where(bars.index >= bars.index[first_fill], 1)
    returns, market = (np.expm1(np.diff(np.log(x.resample("D").last()), prepend=0)) for x in (equity, held))
    returns -= stats.linregress(market, returns).slope * market
    sharpe, trials = returns.mean() / returns.std(ddof=1), len(table)
    luckiest = np.dot([1 - np.euler_gamma, np.euler_gamma], stats.norm.isf([1 / trials, 1 / trials / np.e]))
    spread = 1 - stats.skew(returns) * sharpe + (stats.kurtosis(returns) + 2) / 4 * sharpe**2
    z = (sharpe - luckiest * table.sharpe.std() / 365**0.5) * np.sqrt((returns.size - 1) / spread)
    assert table.attrs["deflated_sharpe"] == pytest.approx(stats.norm.cdf(z), abs=1e-9)
    assert table.attrs["buy_and_hold"]["total_return"] == pytest.approx(held.iloc[-1] - 1, abs=1e-12)


def test_where_top_and_swept_stops_label_their_rows(bars, device):
    options = {
        **CROSSING,
        "params": {"n": [4, 8, 16]},
        "stop_loss": [0.005, 0.02],
        "slippage": "0,0.1%",
        "device": device,
    }
    table = headroom.sweep(bars, **options)
    assert table.index.names == ["n", "stop_loss", "slippage"]
    assert_frame_equal(
        headroom.sweep(bars, where="n > 4 or stop_loss < 1%", **options),
        table.query("n > 4 or stop_loss < 0.01"),
    )
    assert_frame_equal(
        headroom.sweep(bars, top=3, rank_by="sortino", **options), table.nlargest(3, "sortino")
    )
    winner = headroom.trace(bars, **options | {"params": table.attrs["best"]})
    assert winner.metrics["total_return"] == pytest.approx(table.total_return.max(), abs=1e-10)
    records = headroom.sweep(bars, top=3, as_frame=False, **options)
    assert_frame_equal(pd.DataFrame(records), table.nlargest(3, "total_return").reset_index())


def test_each_symbol_is_swept_alone(bars, tmp_path):
    symbols = {"AAA": bars[:900], "BBB": bars[500:] * 2}
    for symbol, prices in symbols.items():
        prices.to_csv(tmp_path / f"{symbol}.csv.gz")
    options = {**CROSSING, "params": {"n": [4, 8]}}
    table = headroom.sweep(symbols, each=True, **options)
    assert_frame_equal(table.loc["BBB"], headroom.sweep(symbols["BBB"], **options))
    assert_frame_equal(headroom.sweep(sorted(tmp_path.iterdir()), each=True, **options), table)
    with pytest.raises(headroom.InputError, match="CCC: the prices have no bars"):
        headroom.sweep({"CCC": bars[:0]}, each=True, **options)


def test_walk_forward_joins_the_test_windows(bars, device):
    options = {**CROSSING, "params": {"n": range(3, 20)}, "fee": "0.05%", "device": device}
    result = headroom.walk_forward(bars, windows=("60d", "30d"), **options)
    assert len(result.folds) == 3
    for fold in result.folds.itertuples():
        trained = headroom.sweep(bars[: fold.test_start][:-1], start=fold.train_start, **options)
        assert (fold.n, fold.train_trades) == (trained.total_return.idxmax(), trained.trades[fold.n])
    equity = result.out_of_sample.equity.equity
    assert equity.index[0] == result.folds.test_start[0]
    assert np.allclose(equity[result.folds.test_end], (1 + result.folds.test_return).cumprod())


def test_windows_may_be_timedeltas(bars):
    given, text = (pd.Timedelta(days=60), pd.Timedelta(days=30)), "60d:30d"
    folds = [headroom.walk_forward(bars, long="close > sma(9)", windows=w).folds for w in (given, text)]
    assert_frame_equal(*folds)


def test_a_training_window_before_the_rule_is_defined_warns(bars):
    with pytest.warns(UserWarning, match="in 1 of 3 training windows"):
        headroom.walk_forward(bars, long="sma(200) > 0", windows=(100, 1000))


def test_combinations_that_never_trade_warn(bars):
    with pytest.warns(UserWarning, match="1 of 2 combinations never took a position") as caught:
        table = headroom.sweep(bars, long="close > n", params={"n": [0, 1e9]})
    assert table.attrs["idle_combinations"] == 1
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="FIL: 1 of 2 combinations") as caught:
        headroom.sweep({"FIL": bars}, each=True, long="close > n", params={"n": [0, 1e9]})
    assert caught[0].filename == __file__


def test_a_grid_past_the_limit_is_refused_before_its_values_are_made(bars):
    with pytest.raises(headroom.InputError, match="the grid has 1e\\+208 combinations"):
        headroom.sweep(bars, long="close > a", params=dict.fromkeys(string.ascii_lowercase, range(10**8)))


def test_terms_that_look_like_percentages_warn(bars):
    with pytest.warns(UserWarning, match="slippage=0.05 is 5%"):
        headroom.sweep(bars, long="close > sma(9)", slippage=0.05)
    with pytest.warns(UserWarning, match="take_profit=5 is 500%"):
        headroom.sweep(bars, long="close > sma(9)", take_profit=5)


def test_a_list_may_hold_percentages(bars):
    assert list(headroom.sweep(bars, long="close > sma(9)", stop_loss=["1%", 0.02]).index) == [0.01, 0.02]


@pytest.mark.parametrize("params", [[("n", [5])], "n=5:9", {1: [5]}])
def test_params_must_map_names(bars, params):
    with pytest.raises(headroom.InputError, match="params maps names"):
        headroom.sweep(bars, long="close > sma(n)", params=params)


def test_a_trace_without_trades_keeps_its_numeric_columns(bars):
    assert headroom.trace(bars, long="close < 0").trades.pnl_pct.dtype == np.float64


def test_fp32_reports_its_drift(bars, device):
    table = headroom.sweep(bars, **CROSSING, params={"n": range(2, 25)}, precision="fp32", device=device)
    assert table.attrs["check"]["drift"]["moved_fills"] <= 0.001
    with pytest.raises(headroom.NoAnswerError, match="gate"):
        headroom.sweep(
            {"close": [1, 2], "volume": [1e9 + 1, 1]}, long="volume > 1e9", precision="fp32", device=device
        )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stoploss": 0.1}, TypeError, "stoploss"),
        ({"where": 1}, headroom.InputError, "where is text"),
        ({"top": 0}, headroom.InputError, "positive"),
        ({"each": True}, headroom.InputError, "mapping from symbols"),
        ({"timeframe": "1h"}, headroom.InputError, "built-in"),
        ({"stop_loss": 5}, headroom.InputError, "500%"),
        ({"tz": "Nowhere"}, headroom.InputError, "time zone"),
        ({"start": "2099"}, headroom.InputError, "start=.2099. lies after"),
        ({"end": 1.5}, headroom.InputError, "end is a time"),
        ({"periods_per_year": 0}, headroom.InputError, "positive number"),
        ({"min_trades": -1}, headroom.InputError, "whole number"),
    ],
)
def test_bad_options_are_named(bars, options, error, message):
    with pytest.raises(error, match=message):
        headroom.sweep(bars, long="close > 1", **options)
