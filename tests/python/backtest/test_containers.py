"""The same bars give the same table, whatever holds them."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_index_equal

import headroom
from headroom._backtest.prices import bars_of

ZONES = [None, "UTC", "America/New_York", "Australia/Sydney", "Asia/Kolkata", "dateutil/Europe/London"]
RULE = {"long": "close > sma(n) and close > close@1d.closed", "params": {"n": [3, 8]}, "device": "cpu"}


def bars_in(zone, step="h", seed=0):
    """Six weeks or more, in which each of the zones changes its clocks if it ever does."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-03-01", periods=1000 if step == "h" else 300, freq=step, tz=zone, name="time")
    close = np.round(100 * np.exp(np.cumsum(rng.normal(0, 0.01, times.size))), 4)
    opens = np.round(np.r_[100, close[:-1]] * 1.0001, 4)
    columns = {
        "open": opens,
        "high": np.maximum(opens, close),
        "low": np.minimum(opens, close),
        "close": close,
    }
    return pd.DataFrame(columns | {"volume": rng.integers(1, 999, times.size)}, times.as_unit("ns"))


def containers(frame, folder):
    text = frame.set_axis(frame.index.astype(str))
    frame.to_csv(folder / "p.csv")
    text.reset_index().to_json(folder / "p.jsonl", orient="records", lines=True)
    paths = [folder / "p.csv", folder / "p.jsonl"]
    for orient in "split", "index", "columns", "table":
        text.to_json(path := folder / f"{orient}.json", orient=orient)
        paths.append(path)
    if "dateutil" not in str(frame.index.dtype) and "tzfile" not in str(frame.index.dtype):
        frame.to_parquet(folder / "p.parquet")
        frame.to_json(folder / "typed.json", orient="table")
        paths += [folder / "p.parquet", folder / "typed.json"]
    yield from paths
    yield from map(headroom.read_prices, paths)
    yield from (frame, text, frame.reset_index(), dict(frame.reset_index()), frame.astype(str))


@pytest.mark.parametrize("step", ["h", "4h", "B"])
@pytest.mark.parametrize("zone", ZONES)
def test_any_container_zone_and_order_gives_one_table(zone, step, tmp_path):
    pytest.importorskip("pyarrow")
    seed = ZONES.index(zone) + len(step) + ord(step[0])
    frame = bars_in(zone, step, seed)
    expected = headroom.sweep(frame, **RULE)
    assert expected.trades.min() > 0
    rows = [frame, frame[::-1], frame.sample(frac=1, random_state=seed)][seed % 3]
    for prices in containers(rows, tmp_path):
        assert_frame_equal(headroom.sweep(prices, **RULE), expected, check_exact=True, obj=str(prices)[-60:])


def test_dates_keep_their_days_in_any_zone(tmp_path):
    (frame := bars_in(None, "B")).to_csv(tmp_path / "p.csv")
    expected = headroom.sweep(frame, **RULE)
    for prices in frame, headroom.read_prices(tmp_path / "p.csv", file_tz="Asia/Tokyo"):
        assert_frame_equal(headroom.sweep(prices, tz="America/Chicago", **RULE), expected)
    hourly = headroom.read_prices(tmp_path / "p.csv", file_tz="UTC").resample("h").ffill()
    assert not bars_of(hourly).clock[2]


@pytest.mark.parametrize("orient", ["split", "records", "index", "columns", "values", "table"])
def test_each_json_layout_of_pandas(orient, tmp_path):
    frame = bars_in("UTC")
    for written in [frame.reset_index()] + [frame] * (orient not in ("records", "values")):
        written.to_json(tmp_path / "p.json", orient=orient, date_format="iso")
        assert_frame_equal(
            headroom.read_prices(tmp_path / "p.json"), frame, check_freq=False, check_dtype=False
        )


@pytest.mark.parametrize("zone", ZONES)
def test_traces_come_back_in_the_zone_of_the_prices(zone):
    frame = bars_in(zone)
    traced = headroom.trace(frame, long="close > sma(5)")
    assert_index_equal(traced.equity.index, pd.DatetimeIndex(frame.index, freq=None))
    folds = headroom.walk_forward(frame, windows=2, **RULE).folds
    assert traced.trades.entry_time.dtype == folds.test_start.dtype == frame.index.dtype


def test_a_files_trace_has_its_clock_and_a_read_frames_matches_its_index(tmp_path):
    bars_in(None, "B").to_csv(path := tmp_path / "p.csv")
    assert headroom.trace(path, long="close > 0").equity.index.tz is None
    assert str(headroom.trace(path, long="close > 0", file_tz="Asia/Tokyo").equity.index.tz) == "Asia/Tokyo"
    read = headroom.read_prices(path)
    assert_index_equal(headroom.trace(read, long="close > 0").equity.index, read.index)


def test_text_dates_and_compact_numbers_in_a_frame_are_times():
    frame = bars_in(None, "B")
    american = frame[::-1].set_axis(list(frame.index[::-1].strftime("%m/%d/%Y")))
    compact = frame.set_axis(frame.index.strftime("%d%m%Y").astype(int))
    for prices in american, compact:
        assert np.array_equal(bars_of(prices).time, frame.index.asi8)
    with pytest.raises(headroom.InputError, match="'2024Q1', which is no time"):
        bars_of(frame.set_axis([f"2024Q{row + 1}" for row in range(len(frame))]))
    for clock in [93000, 93100], pd.to_timedelta(["9:30:00", "9:31:00"]):
        read = headroom.read_prices({"date": [20240102] * 2, "time": clock, "close": [1, 2]})
        assert read.index[0] == pd.Timestamp("2024-01-02 09:30Z")


def test_symbols_of_a_frame():
    symbols = {"AA": bars_in("UTC", seed=1), "BB": bars_in("UTC", seed=2)}
    expected = headroom.sweep(symbols, each=True, **RULE)
    long = pd.concat(symbols)
    for prices in long, long.rename_axis(["ticker", "time"]).reset_index().sort_values("time", kind="stable"):
        assert_frame_equal(headroom.sweep(prices, each=True, **RULE), expected)
        with pytest.raises(headroom.InputError, match="'AA', 'BB'; pass each=True or symbol="):
            headroom.sweep(prices, **RULE)
    for prices in long, pd.concat(symbols, axis=1), pd.concat(symbols, axis=1).swaplevel(axis=1):
        assert_frame_equal(headroom.sweep(prices, symbol="BB", **RULE), expected.loc["BB"])


def test_the_members_of_an_archive_are_symbols_where_they_differ(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "all.zip", "w") as archive:
        archive.writestr("AA.csv", bars_in(None).to_csv())
        archive.writestr("BB.csv", (2 * bars_in(None)).to_csv())
    table = headroom.sweep(path, each=True, **RULE)
    assert list(table.attrs["symbols"]) == ["AA", "BB"]
    assert_frame_equal(headroom.sweep(path, symbol="BB", **RULE), table.loc["BB"])


def test_each_reads_every_symbol_before_it_sweeps_one():
    reports = []
    symbols = {"AA": bars_in(None), "BB": bars_in(None).assign(close=-1.0)}
    with pytest.raises(headroom.InputError, match=r"BB: bar 1: the close '-1' is negative"):
        headroom.sweep(symbols, each=True, progress=lambda *report: reports.append(report), **RULE)
    assert not reports


def test_a_split_is_adjusted_or_warned_of():
    frame = bars_in(None, "B")
    traded = frame.mul(np.where(np.arange(len(frame)) < 100, 4, 1), axis=0)
    both = traded.assign(**{"Adj Close": frame.close})
    assert_frame_equal(headroom.sweep(both, **RULE), headroom.sweep(frame, **RULE))
    with pytest.warns(UserWarning, match="split of 4 to 1"):
        unadjusted = headroom.sweep(traded, **RULE)
    assert_frame_equal(headroom.sweep(both, adjust="none", **RULE), unadjusted)


def test_columns_name_those_of_a_frame():
    frame = bars_in(None)[["open", "close"]]
    odd = frame.reset_index().set_axis(["Tag", 0, "Kurs"], axis=1)
    for columns in {"open": 0, "close": "Kurs"}, "time=Tag,open=2,close=3":
        assert_frame_equal(headroom.sweep(odd, columns=columns, **RULE), headroom.sweep(frame, **RULE))
    with pytest.raises(headroom.InputError, match='pass columns="time=NAME,close=NAME"'):
        headroom.sweep(odd, **RULE)


def test_columns_in_order_are_not_copied():
    frame = bars_in("Asia/Tokyo")
    columns = {name: np.array(frame[name]) for name in frame} | {
        "time": frame.index,
        "symbol": ["A"] * len(frame),
    }
    assert bars_of(columns).close is columns["close"]


def test_the_engines_refusals_name_keywords():
    with pytest.raises(headroom.InputError, match="exit_long, max_bars"):
        headroom.sweep(bars_in(None), long="close crosses_above sma(5)")


def test_several_tables_are_told_how_to_be_swept():
    bars = bars_in(None)
    for prices, each in ([bars, bars[1:]], True), ([bars, bars], False), ({"A": bars, "B": bars}, False):
        with pytest.raises(headroom.InputError, match="with each=True"):
            headroom.sweep(prices, each=each, **RULE)
    with pytest.raises((TypeError, headroom.InputError), match="only sweep takes it"):
        headroom.trace(bars, each=True, **RULE)
