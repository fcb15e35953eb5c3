from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import headroom
from headroom._backtest.prices import bars_of
from support import random_walk


@pytest.fixture
def frame():
    close = random_walk(300)
    times = pd.date_range("2024-01-01", periods=close.size, freq="h", name="time", tz="UTC", unit="ns")
    columns = {"open": close * 1.001, "high": close * 1.01, "low": close * 0.99, "close": close}
    return pd.DataFrame({**columns, "volume": np.arange(300.0)}, index=times)


def assert_holds(bars, frame):
    assert np.array_equal(bars.time, frame.index.asi8)
    assert list(bars.columns()) == list(frame)
    for name, column in bars.columns().items():
        assert np.array_equal(column, frame[name], equal_nan=True)


def test_every_column_comes_from_frames_mappings_and_files(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv")
    for prices in frame[::-1], frame.rename(columns=str.upper), dict(frame.reset_index()), tmp_path / "a.csv":
        assert_holds(bars_of(prices), frame)


def test_an_unusable_volume_is_left_out(frame):
    assert set(bars_of(frame.assign(volume="65.59K")).volume) == {65_590}
    bars = bars_of(frame.assign(volume="thin"))
    assert_holds(bars, frame.drop(columns="volume"))
    assert bars.notes[0].startswith("left out the volume")


def test_repeats_are_compared_in_every_column(frame):
    frame.loc[frame.index[0], "low"] = np.nan
    assert_holds(bars_of(pd.concat([frame, frame[:3]])), frame)
    with pytest.raises(headroom.InputError, match=r"bar 301: duplicate time: bar 1 .* its high"):
        bars_of(pd.concat([frame, frame[:3].assign(high=500)]))


def test_joined_files_keep_their_common_columns(frame, tmp_path):
    pytest.importorskip("pyarrow")
    frame[:100].to_parquet(tmp_path / "a.parquet")
    frame[100:].drop(columns="low").to_csv(tmp_path / "b.csv")
    bars = bars_of([tmp_path / "a.parquet", tmp_path / "b.csv"])
    assert_holds(bars, frame.drop(columns="low"))
    assert f"{tmp_path}/b.csv: has no low column, so the series has none" in bars.notes


@pytest.fixture(params=["csv", "parquet"])
def save(request, tmp_path):
    if request.param == "parquet":
        pytest.importorskip("pyarrow")

    def write(frame):
        getattr(frame, f"to_{request.param}")(path := tmp_path / f"prices.{request.param}")
        return path

    return write


def test_sweep_takes_what_was_read(frame, save):
    path = save(frame[::-1])
    read = headroom.read_prices(path)
    assert_frame_equal(read, frame, check_freq=False, check_exact=True)
    assert read.attrs["notes"] == ["reversed the rows, which were newest first"]
    table, direct = (headroom.sweep(prices, "hma-hma3", params={"n": [12]}) for prices in (read, path))
    assert_frame_equal(table, direct, check_exact=True)
    assert table.attrs["notes"] == read.attrs["notes"]


@pytest.mark.parametrize("as_text", [False, True])
def test_file_tz_is_for_times_without_an_offset(frame, save, as_text):
    frame.index = pd.date_range("2024-10-20", periods=len(frame), freq="h", tz="UTC", unit="ns", name="time")
    berlin = frame.tz_convert("Europe/Berlin")
    for written, zone in (berlin, "Asia/Tokyo"), (berlin.tz_localize(None), ZoneInfo("Europe/Berlin")):
        path = save(written.set_axis(written.index.astype(str)) if as_text else written)
        assert_frame_equal(headroom.read_prices([path], file_tz=zone), frame, check_freq=False)
    note = headroom.read_prices(path, duplicates="last").attrs["notes"][0]
    assert note.endswith('pass file_tz="ZONE"')


def test_paths_from_a_glob_and_a_fixed_offset(frame, save):
    path = save(frame.tz_localize(None))
    assert_holds(bars_of(path.parent.glob("prices.*")), frame)
    assert headroom.read_prices(path, file_tz=timezone(timedelta(hours=-2))).index[0] == frame.index[2]


def test_bad_prices_and_duplicates_are_settled_in_any_format(frame, save):
    path = save(frame[["close"]].iloc[[0, 1, 2, 2]].assign(close=[1, np.nan, 3, 4]))
    with pytest.raises(headroom.InputError, match=r'(line 3|bar 2): the close.* pass bad_prices="drop"'):
        headroom.read_prices(path)
    with pytest.raises(headroom.InputError, match=r'duplicates="last"$'):
        headroom.read_prices(path, bad_prices="drop")
    assert headroom.read_prices(path, bad_prices="drop", duplicates="last").close.tolist() == [1, 4]
    assert headroom.read_prices(path, bad_prices="fill", duplicates="first").close.tolist() == [1, 1, 3]


def test_refusals_name_the_keyword(tmp_path):
    (path := tmp_path / "p.csv").write_text("date;close\n01/02/2024;1,250\n")
    with pytest.raises(headroom.InputError, match=r'date_order="month-first"$'):
        headroom.sweep(path, long="close > 1")
    with pytest.raises(headroom.InputError, match='decimal="comma" or decimal="point"'):
        headroom.read_prices(path, date_order="day-first")
    with pytest.raises(headroom.InputError, match="decimal is one of"):
        headroom.read_prices(path, decimal=",")
    read = headroom.read_prices(path, date_order="day-first", decimal="comma")
    assert read.close.to_dict() == {pd.Timestamp("2024-02-01", tz="UTC"): 1.25}


def test_a_real_feather_file(data):
    pytest.importorskip("pyarrow")
    read = headroom.read_prices(data / "prices" / "freqtrade_ETH_BTC-5m.feather")
    assert len(read) == 5760
    assert read.close.iloc[[0, -1]].round(8).tolist() == [0.0994766, 0.10441057]
    assert list(read) == ["open", "high", "low", "close", "volume"]
