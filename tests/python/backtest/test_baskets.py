"""Pools and rotations, against pandas and vectorbt."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import headroom
from support import random_bars

DAYS = pd.bdate_range("2020-01-01", periods=700)
ROTATION = {"score": "roc(n)", "hold": [1, 3], "params": {"n": [20, 60]}, "fee": 0.001}
POOL = {
    "pool": True,
    "long": "close > sma(n)",
    "params": {"n": [20, 60]},
    "stop_loss": "2 * atr",
    "risk": "1%",
}


@pytest.fixture
def symbols():
    return {name: random_bars(len(DAYS), seed).set_axis(DAYS) for seed, name in enumerate("ABCDEFG")}


@pytest.fixture
def ragged(symbols):
    """One is listed late, one is delisted, and one has holidays of its own."""
    return symbols | {"A": symbols["A"][200:], "B": symbols["B"][:450], "C": symbols["C"][DAYS.day != 1]}


def test_a_pool_earns_the_mean_daily_return_of_the_listed_symbols(ragged):
    options = {"long": "close > sma(20)", "fee": 0.001}
    traces = {name: headroom.trace(bars, **options) for name, bars in ragged.items()}
    equity = pd.concat({name: own.equity.equity for name, own in traces.items()}, axis=1, sort=True)
    equity = equity.ffill(limit_area="inside")
    daily = (equity / equity.shift().fillna(1) - 1).mean(axis=1)
    row = headroom.sweep(ragged, pool=True, **options).iloc[0]
    assert row.total_return == pytest.approx((1 + daily).prod() - 1, rel=1e-10)
    assert row.sharpe == pytest.approx(daily.mean() / daily.std() * 252**0.5, rel=1e-10)
    assert row.trades == sum(own.metrics["trades"] for own in traces.values())
    trades = headroom.trace(ragged, pool=True, **options).trades
    assert_frame_equal(
        trades.query("symbol == 'C'").drop(columns="symbol").reset_index(drop=True), traces["C"].trades
    )


@pytest.mark.parametrize("fill", ["close", "next-open"])
@pytest.mark.parametrize("fee", [0, 0.001])
def test_a_rotation_agrees_with_vectorbt(symbols, fill, fee):
    vectorbt = pytest.importorskip("vectorbt")
    close, opens = (
        pd.DataFrame({name: bars[column] for name, bars in symbols.items()}) for column in ("close", "open")
    )
    ranks = close.pct_change(60).where(close > close.rolling(100).mean()).rank(axis=1, ascending=False)
    # vectorbt lends no cash for fees, so it is held to the rotations that leave a place empty.
    places = 3 if fee == 0 else 8
    weights = ((ranks <= places) / places)[~DAYS.to_period("M").duplicated()].reindex(DAYS)
    peer = vectorbt.Portfolio.from_orders(
        close,
        weights if fill == "close" else weights.shift(),
        "targetpercent",
        price=close if fill == "close" else opens,
        fees=fee,
        group_by=True,
        cash_sharing=True,
        call_seq="auto",
        freq="1D",
    )
    options = {"score": "roc(60)", "long": "close > sma(100)", "hold": places, "fill": fill, "fee": fee}
    row = headroom.sweep(symbols, **options).iloc[0]
    assert abs(row.total_return - peer.total_return()) <= 1e-10
    assert abs(row.max_drawdown + peer.max_drawdown()) <= 1e-10
    assert row.trades == peer.positions.closed.count() > 10
    assert np.allclose(
        headroom.trace(symbols, **options).equity.equity, peer.value() / 100, rtol=1e-10, atol=0
    )


def test_a_rotation_waits_out_holidays_and_sells_what_is_delisted(ragged):
    trades = headroom.trace(ragged, score="1", hold=3, fill="close", start="2020-04-01").trades.set_index(
        "symbol"
    )
    assert trades.entry_time["C"] == pd.Timestamp("2020-04-02")
    assert trades.entry_time["A"] == pd.Timestamp("2020-11-02")
    assert list(trades.loc["B", ["exit", "exit_time", "exit_price"]]) == [
        "delisted",
        DAYS[449],
        ragged["B"].close.iloc[-1],
    ]


@pytest.mark.parametrize("options", [POOL, ROTATION])
def test_every_way_of_giving_and_running_a_basket_agrees(ragged, tmp_path, options):
    whole = headroom.sweep(ragged, **options, check="full")
    stacked = pd.concat(ragged, names=["symbol", "date"]).reset_index()
    assert_frame_equal(headroom.sweep(stacked, **options, threads=1), whole, check_exact=True)
    for name, bars in ragged.items():
        bars.to_csv(tmp_path / f"{name}.csv")
    assert_frame_equal(headroom.sweep(sorted(tmp_path.glob("*.csv")), **options), whole)
    zoned = ragged | {
        "D": ragged["D"].tz_localize("Asia/Tokyo"),
        "E": ragged["E"].tz_localize("America/New_York"),
    }
    assert_frame_equal(headroom.sweep(zoned, **options), whole, check_exact=True)
    for index in 1, 2:
        headroom.sweep_shard(ragged, shard=f"{index}/2", output=tmp_path / f"{index}.shard", **options)
    assert_frame_equal(headroom.merge(tmp_path.glob("*.shard")), whole, check_exact=True)
    for _ in "first", "resumed":
        assert_frame_equal(
            headroom.sweep(ragged, **options, resume=tmp_path / "saved"), whole, check_exact=True
        )
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert_frame_equal(headroom.sweep(ragged, **options, client=client), whole, check_exact=True)


@pytest.mark.parametrize("options", [POOL, ROTATION])
def test_a_basket_walks_forward(ragged, options):
    study = headroom.walk_forward(ragged, windows=3, **options)
    first = study.folds.iloc[0]
    trained = headroom.sweep(ragged, **options, end=first.test_start - pd.Timedelta("1D"))
    assert first.train_total_return == pytest.approx(trained.total_return.max())
    winner = {"params": {"n": first.n}, "start": first.test_start, "end": first.test_end}
    alone = headroom.trace(ragged, **options | winner | ({"hold": first.hold} if "hold" in options else {}))
    assert first.test_return == pytest.approx(alone.metrics["total_return"])


def test_a_report_shows_the_symbols_the_drawdown_and_the_trades(ragged, tmp_path):
    table = headroom.sweep({"<b>": ragged["A"], "B": ragged["B"]}, **ROTATION)
    headroom.report(table, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for part in (
        "a rotation among 2 symbols: &#60;b&#62;, B",
        "Drawdown",
        "Symbols held",
        "held longest",
        "entry_price",
    ):
        assert part in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"score": "close"}, "needs both score and hold"),
        ({"score": "close", "hold": 0}, "hold is a whole number"),
        ({"score": "close", "hold": 1, "rebalance": "monthly"}, "neither a period"),
        ({"score": "close", "hold": 1, "rebalance": "1m"}, "for months write 1mo"),
        ({"score": "close", "hold": 1, "stop_loss": "1%"}, "goes only with long"),
        ({"score": "close", "hold": 1, "pool": True}, "not both"),
        ({"long": "volume > 0", "pool": True}, "A: long rule: the prices have no volume"),
        ({"long": "close > 0", "pool": True, "each": True}, "cannot go with pool"),
    ],
)
def test_a_mistake_is_named(symbols, options, cause):
    with pytest.raises(headroom.InputError, match=cause):
        headroom.sweep(symbols, **options)


def test_a_rotation_refuses_bars_that_would_see_each_others_future():
    hours = random_bars(900).close
    for other in hours.resample("4h").last(), hours.shift(30, freq="min"):
        with pytest.raises(headroom.InputError, match="equally long and open together"):
            headroom.sweep({"A": hours, "B": other}, score="-close", hold=1, rebalance="4h")


def test_a_frame_of_closes_is_a_basket_as_a_mapping(symbols):
    closes = pd.DataFrame({name: bars.close for name, bars in symbols.items()})
    assert_frame_equal(
        headroom.sweep(dict(closes), **ROTATION), headroom.sweep(symbols, **ROTATION, fill="close")
    )


def test_symbols_that_never_overlap_are_refused(symbols):
    with pytest.raises(headroom.InputError, match="never overlap"):
        headroom.sweep({"A": symbols["A"][:100], "B": symbols["B"][100:]}, pool=True, long="close > 0")


@pytest.mark.parametrize("keys", [np.arange(3), pd.date_range("2020", periods=3)])
def test_a_table_of_each_symbol_saves_whatever_its_keys(keys, tmp_path):
    pytest.importorskip("pyarrow")
    close = 100 + np.sin(np.arange(300.0))
    table = headroom.sweep(dict.fromkeys(keys, close), each=True, long="close > sma(n)", params={"n": [9, 3]})
    table.to_parquet(tmp_path / "table")
    assert list(pd.read_parquet(tmp_path / "table").index) == [(key, n) for key in keys for n in (9, 3)]
