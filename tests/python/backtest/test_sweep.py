import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import headroom
from support import random_walk


@pytest.fixture
def bars():
    close = random_walk(3000)
    times = pd.date_range("2024-01-01", periods=close.size, freq="h", name="time")
    return pd.DataFrame({"open": np.roll(close, 1) * 1.0001, "close": close}, index=times)


def run(prices, **options):
    return headroom.sweep(prices, "hma-hma3", **{"params": {"n": [12, 30]}, "fee": "0.045%", **options})


def wma(values, n):
    weights = np.arange(n, 0, -1) / (n * (n + 1) / 2)
    return np.concatenate([np.full(n - 1, np.nan), np.convolve(values, weights, "valid")])


@pytest.mark.parametrize("fill", ["close", "next-open"])
def test_agrees_with_vectorbt(bars, device, fill):
    vectorbt = pytest.importorskip("vectorbt")
    rules = {"long": "wma(n) > wma(m)", "short": "wma(n) < wma(m)"}
    params = {"n": [5, 12], "m": [20, 75]}
    table = headroom.sweep(bars, **rules, params=params, fee=0.00045, fill=fill, device=device)
    for (n, m), row in table.iterrows():
        gap = pd.Series(wma(bars.close, n) - wma(bars.close, m), bars.index).shift(int(fill == "next-open"))
        price = bars.close if fill == "close" else bars.open
        peer = vectorbt.Portfolio.from_signals(
            bars.close, gap > 0, gap < 0, direction="both", price=price, fees=0.00045, freq="1h"
        )
        assert row.trades == peer.trades.closed.count() > 0
        assert abs(row.total_return - peer.total_return()) <= 1e-10
        assert abs(row.max_drawdown + peer.max_drawdown()) <= 1e-10


def test_the_table_is_indexed_by_the_parameters(bars, device):
    params = {"n": range(6, 12, 2), "m": "20:21"}
    table = headroom.sweep(bars, long="hma3(n) > hma(m)", params=params, device=device)
    pivot = table["sharpe"].unstack()
    assert (pivot.index.tolist(), pivot.columns.tolist()) == ([6, 8, 10], [20, 21])
    assert pivot.index.dtype == table.trades.dtype == np.int64
    alone = headroom.sweep(bars, long="hma3(8) > hma(21)", device="cpu")
    assert np.allclose(table.loc[8, 21], alone.iloc[0], rtol=1e-9, atol=0)
    assert table.attrs["device"].startswith(device)
    assert table.attrs["check"]["rows"] == 6
    assert table.attrs["total_trades"] == table.trades.sum()


def test_records_hold_what_the_frame_does(bars):
    options = {"long": "wma(n) > level", "params": {"n": (5, 9), "level": [99.5, 100, 101]}}
    records = headroom.sweep(bars, as_frame=False, **options)
    assert_frame_equal(pd.DataFrame(records), headroom.sweep(bars, **options).reset_index())


FORMS = {
    "capitals": lambda f: f.rename(columns=str.title),
    "time column": lambda f: f.reset_index(),
    "odd time column": lambda f: f.rename_axis("when").reset_index(),
    "unnamed text column": lambda f: f.set_axis(f.index.astype(str).rename("Unnamed: 0")).reset_index(),
    "time zone": lambda f: f.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "zoned column": lambda f: f.tz_localize("UTC").tz_convert("Asia/Tokyo").reset_index(),
    "seconds": lambda f: f.set_axis(f.index.as_unit("s")),
    "periods": lambda f: f.to_period(),
    "text index": lambda f: f.set_axis(f.index.astype(str).rename(None)),
    "date and time": lambda f: f.assign(date=f.index.date, time=f.index.time).reset_index(drop=True),
    "milliseconds": lambda f: f.set_axis(pd.Index(f.index.as_unit("ms").asi8, name="open_time")),
    "newest first": lambda f: f[::-1],
    "repeated rows": lambda f: pd.concat([f, f[:5]]),
    "ticker level": lambda f: pd.concat({"C": f}, axis=1).swaplevel(axis=1),
    "nullable": lambda f: f.astype("Float64"),
    "mapping": lambda f: {"time": f.index.to_numpy(), "open": list(f.open), "close": f.close.to_numpy()},
    "records": lambda f: f.to_records(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_bars_gives_one_table(bars, form):
    assert_frame_equal(run(FORMS[form](bars), tz="UTC"), run(bars), check_exact=True)


def test_closes_alone(bars):
    expected = run(bars, fill="close")
    assert_frame_equal(run(bars.close), expected)
    assert_frame_equal(run(bars.close.to_frame("AAPL")), expected)
    assert_frame_equal(
        run(bars.close.to_numpy()), expected.assign(sharpe=np.nan, sortino=np.nan, cagr=np.nan, calmar=np.nan)
    )


def test_files(bars, tmp_path):
    pytest.importorskip("pyarrow")
    paths = [tmp_path / name for name in ("a.parquet", "b.feather", "c.csv")]
    bars[:1100].to_parquet(paths[0])
    bars[1000:2000].reset_index().to_feather(paths[1])
    bars[2000:].to_csv(paths[2])
    assert_frame_equal(run(paths[::-1]), run(bars), check_exact=True)
    assert_frame_equal(run(str(paths[0])), run(bars[:1100]), check_exact=True)
    paths[0].write_bytes(paths[0].read_bytes()[:100])
    with pytest.raises(headroom.InputError, match=r"a\.parquet"):
        run(paths[0])
    with pytest.raises(FileNotFoundError):
        run(tmp_path / "missing.csv")


@pytest.mark.parametrize("name", ["btpy_GOOG.csv", "yfinance_tz_EWG.csv", "yahoo_classic_BTC-USD.csv"])
def test_a_real_file_reads_alike_through_pandas(data, name):
    path = data / "prices" / name
    assert_frame_equal(run(pd.read_csv(path, index_col=0)), run(path), rtol=1e-9)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda f: f[["open"]], {}, "no close column"),
        (lambda f: f[:0], {}, "no bars"),
        (lambda f: f.to_numpy(), {}, "pass a vector"),
        (lambda f: f.assign(close="n/a"), {}, "is not a number"),
        (lambda f: f + 1j, {}, "is not a number"),
        (lambda f: f.shift(), {}, "bar 1: the close is empty"),
        (lambda f: pd.concat({"AA": f, "BB": f}, axis=1), {}, "one instrument"),
        (lambda f: pd.concat([f, f[:1] * 2]), {}, "duplicate time"),
        (lambda f: f.reset_index().shift(), {}, "NaT"),
        (lambda f: f.reset_index().assign(time="01/02/2024"), {}, 'date_order="day-first"'),
        (lambda f: f.reset_index().assign(time=range(len(f))), {}, "no Unix stamp"),
        (lambda f: f, {"long": "close > 1"}, "not both"),
        (lambda f: f, {"fee": "a lot"}, "percentage"),
        (lambda f: f, {"fill": "open"}, "next-open"),
        (lambda f: f, {"params": {"n": range(1, 10**12)}}, "more than"),
        (lambda f: f, {"params": {"n": ["a"]}}, "must be numbers"),
        (lambda f: f, {"params": {"n": range(0)}}, "no values"),
    ],
)
def test_bad_input_is_named(bars, spoil, options, message):
    with pytest.raises(headroom.InputError, match=message):
        run(spoil(bars), **options)


def test_a_fee_that_looks_like_a_percentage_warns(bars):
    with pytest.warns(UserWarning, match="4.5% a side"):
        run(bars, fee=0.045)
    assert run(bars).attrs["fee"] == 0.00045
