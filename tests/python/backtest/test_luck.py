"""The permutation test, overfitting, plateaus and daily returns, against NumPy and SciPy."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import ndimage, stats

import headroom
from support import random_bars, run_python

DAYS = pd.date_range("2020", periods=500)
TREND = {"long": "close > sma(n)", "params": {"n": "2:40:2"}}
PAIRS = {"long": "ema(n) > sma(m)", "params": {"n": "2:12:2", "m": [60, 20, 30, 40, 50]}, "fee": 0.0005}
ROTATION = {"score": "roc(n)", "hold": [1, 2], "rebalance": "1w", "params": {"n": [5, 10, 20]}}


def walk(seed, memory=0.0):
    """It drifts upwards, and each return may keep a share of the last."""
    noise = np.random.default_rng(seed).normal(0, 0.01, len(DAYS))
    steps = list(itertools.accumulate(noise, lambda last, new: memory * last + new))
    return pd.Series(100 * np.exp(np.cumsum(0.001 + np.array(steps))), DAYS)


def basket(memory=0.0):
    return {"A": walk(1, memory), "B": walk(2, memory)[100:], "C": walk(3, memory)[:400].drop(DAYS[5:400:9])}


def test_p_values_are_uniform_on_drifting_random_walks():
    found = [
        headroom.sweep(walk(seed), **TREND, permutations=39, seed=seed).attrs["p_value"]
        for seed in range(200)
    ]
    assert (
        stats.chisquare(
            np.bincount((np.round(np.array(found) * 40).astype(int) - 1) // 4, minlength=10)
        ).pvalue
        > 0.01
    )


@pytest.mark.parametrize(("prices", "job"), [(walk(0, 0.4), TREND), (basket(0.4), TREND | {"pool": True})])
def test_a_planted_edge_is_found(prices, job):
    facts = headroom.sweep(prices, **job, rank_by="sharpe", permutations=99).attrs
    assert facts["p_value"] == 0.01
    assert (
        facts["verdict"]
        == "The winner is unlikely to be luck: 0 of 99 shuffled histories had a winner as good (p = 0.01)."
    )


def test_a_winner_that_loses_or_never_trades_gets_no_praise():
    facts = headroom.sweep(walk(0, 0.4), **TREND, fee="2%", permutations=19).attrs
    assert facts["verdict"].startswith("The winner loses")
    with pytest.warns(UserWarning, match="never took a position"):
        facts = headroom.sweep(walk(0), long="close < -n", params={"n": [1, 2, 3]}, pbo=True).attrs
    assert (facts["verdict"], facts["edge"]) == (
        "No combination took a position, so there is no winner to judge.",
        "",
    )
    assert np.isnan(facts["pbo"])


def test_a_column_is_shuffled_against_only_as_a_signal():
    frame = walk(0).to_frame("close").assign(level=walk(0).rolling(20).mean(), ahead=walk(0).diff().shift(-1))
    assert (
        headroom.sweep(frame, long="ahead > 0 and close > sma(3)", permutations=19).attrs["p_value"] == 0.05
    )
    for rule in "close > level", "level / sma(3) < 1":
        with pytest.raises(headroom.InputError, match="not the column 'level'"):
            headroom.sweep(frame, long=rule, permutations=19)


def test_a_shuffle_keeps_each_bar_and_the_span():
    bars = random_bars(600)
    held = headroom.sweep(bars, long="close > 0", fill="close", start=100, end=500, permutations=9).attrs
    assert held["p_value"] == 1
    assert np.allclose(held["shuffled_bests"], bars.close.iloc[500] / bars.close.iloc[100] - 1)
    rule = "high / open > 1.003 and open > close[1] and low < 0.998 * close"
    shaped = headroom.sweep(bars, long=rule, fill="close", rank_by="exposure", permutations=9).attrs
    assert set(shaped["shuffled_bests"]) == {shaped["best_value"]}
    assert shaped["best_value"] > 0


def test_a_basket_is_shuffled_in_one_order_and_each_symbol_keeps_its_returns():
    options = {"long": "close > sma(5)", "permutations": 5}
    twins = headroom.sweep({"A": walk(0), "B": 3 * walk(0)}, pool=True, **options).attrs
    assert np.allclose(twins["shuffled_bests"], headroom.sweep(walk(0), **options).attrs["shuffled_bests"])
    held = headroom.sweep(basket(), pool=True, long="close > 0", rank_by="open_pnl_pct", permutations=5).attrs
    assert np.allclose(held["shuffled_bests"], held["best_value"])


@pytest.mark.parametrize(
    ("prices", "job"), [(walk(4), PAIRS), (basket(), ROTATION), (basket(), TREND | {"pool": True})]
)
def test_a_gpu_finds_the_same_shuffled_bests(prices, job, gpu):
    on_cpu, on_gpu = (headroom.sweep(prices, **job, permutations=40, device=own) for own in ("cpu", "gpu"))
    assert on_gpu.attrs["shuffled_bests"] == pytest.approx(on_cpu.attrs["shuffled_bests"], rel=1e-9)
    assert on_gpu.trades.equals(on_cpu.trades)


def test_only_the_seed_changes_the_shuffles(tmp_path):
    def bests(**options):
        return headroom.sweep(basket(), **ROTATION, permutations=6, **options).attrs["shuffled_bests"]

    shares = []
    assert bests(threads=1, progress=lambda share: shares.append(share)) == bests(threads=2) != bests(seed=1)
    assert shares == sorted(shares)
    headroom.sweep_shard(basket(), **ROTATION, shard="1/1", output=tmp_path / "shard")
    assert headroom.merge(tmp_path / "shard", permutations=6).attrs["shuffled_bests"] == bests()
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert bests(client=client) == bests()


@pytest.mark.parametrize(
    ("prices", "job"), [(walk(4), PAIRS), (basket(), ROTATION), (basket(), TREND | {"pool": True})]
)
def test_returns_and_the_overfitting_probability_match_numpy(prices, job, device):
    table = headroom.sweep(prices, **job, pbo=True, device=device)
    returns = headroom.returns(table)
    best = table.total_return.sort_values(ascending=False, kind="stable")
    assert list(returns.columns) == list(best.index)
    assert returns.index.equals(DAYS)
    assert np.allclose((1 + returns).prod() - 1, best)
    assert np.allclose(returns.mean() / returns.std() * 365**0.5, table.sharpe[best.index])

    blocks = np.array_split(returns[table.index].to_numpy(), 16)
    below = []
    for chosen in itertools.combinations(range(16), 8):
        halves = (
            np.concatenate([blocks[i] for i in range(16) if (i in chosen) == side]) for side in (True, False)
        )
        trained, tested = (half.mean(0) / half.std(0) for half in halves)
        own = tested[(trained > trained.max() - 1e-12).argmax()]
        below.append((tested > own + 1e-12).sum() > (tested < own - 1e-12).sum())
    assert 0 < table.attrs["pbo"] == pytest.approx(np.mean(below), abs=1e-12)


def test_a_plateau_is_the_median_of_the_neighbours():
    job = PAIRS | {"where": "n * 4 < m", "rank_by": "plateau(sharpe)"}
    table = headroom.sweep(walk(5), **job)
    grid = table.sharpe.unstack()
    medians = ndimage.generic_filter(grid.to_numpy(), np.nanmedian, 3, mode="constant", cval=np.nan)
    expected = pd.DataFrame(medians, grid.index, grid.columns).stack()[table.index]
    assert np.allclose(table.plateau, expected)
    assert tuple(table.attrs["best"].values()) == expected.idxmax() != table.sharpe.idxmax()
    assert_frame_equal(headroom.sweep(walk(5), **job, top=3), table.nlargest(3, "plateau"))
    assert headroom.returns(table, 1).columns[0] == expected.idxmax()
    assert "Best by plateau(sharpe)" in headroom.report(table).html


def test_a_filtered_table_follows_its_own_best_row():
    table = headroom.sweep(walk(6), **PAIRS, permutations=20)
    assert table.attrs["verdict"] in headroom.report(table).html
    assert "the real one" in headroom.report(table).html
    rest = table.drop(table.total_return.idxmax())
    page = headroom.report(rest).html
    assert "n={}, m={}".format(*rest.total_return.idxmax()) in page
    assert "Drawdown" in page
    assert "the real one" not in page
    assert headroom.returns(rest, 1).columns[0] == rest.total_return.idxmax()
    saved = pickle.dumps(rest)
    assert b"headroom" not in saved
    with pytest.raises(headroom.InputError, match="not one that was saved"):
        headroom.returns(pickle.loads(saved))


def test_the_command_leads_with_its_verdict_and_writes_returns(tmp_path):
    walk(0, 0.4).to_frame("close").to_csv(tmp_path / "prices.csv")
    command = [
        "-m",
        "headroom",
        "sweep",
        str(tmp_path / "prices.csv"),
        "--long",
        TREND["long"],
        "--param",
        "n=2:40:2",
    ]
    table = headroom.sweep(walk(0, 0.4), **TREND, permutations=19, seed=3, pbo=True)
    lines = run_python(*command, "--permutations", "19", "--seed", "3", "--pbo").stdout.splitlines()
    assert lines[:2] == [table.attrs["verdict"], table.attrs["edge"]]
    assert "with the least n" in lines[1]
    found = json.loads(run_python(*command, "--pbo", "--json", "--returns", str(tmp_path / "r.csv")).stdout)
    assert found["pbo"] == table.attrs["pbo"]
    written = pd.read_csv(tmp_path / "r.csv", index_col=0)
    assert written.columns[0] == "n=2"
    assert np.allclose(written, headroom.returns(table, 10))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: headroom.sweep(walk(0)[:20], **TREND, pbo=True), "32 days, and there are 20 and 20"),
        (lambda: headroom.sweep(walk(0), **TREND, permutations=10**7), "from 0 to 1000000"),
        (lambda: headroom.sweep(walk(0), **TREND, rank_by="plateau(luck)"), "cannot rank by"),
        (lambda: headroom.sweep(walk(0), **TREND, permutations=True), "whole number, not True"),
        (lambda: headroom.sweep(walk(0), **TREND, pbo="no"), "True or False"),
        (lambda: headroom.returns(headroom.sweep(walk(0), **TREND).iloc[0]), "the table of one sweep"),
        (lambda: headroom.walk_forward(walk(0), **TREND, permutations=9), "winner of one sweep"),
        (lambda: headroom.returns(headroom.sweep(walk(0).to_numpy(), **TREND)), "prices with times"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(headroom.InputError, match=cause):
        call()


def test_a_day_that_leaves_next_to_nothing_is_not_ruin(device):
    closes = pd.Series(np.tile([100.0, 101.0], 2160), pd.date_range("2024", periods=4320, freq="min"))
    rules = {"long": "close > close[1]", "short": "close < close[1]", "fee": "5%", "check": "full"}
    assert np.allclose(
        headroom.returns(headroom.sweep(closes, **rules, device=device)), -1, rtol=0, atol=1e-11
    )
    pooled = headroom.sweep({"A": closes, "B": 2 * closes}, pool=True, **rules, device=device)
    assert np.allclose(headroom.returns(pooled), -1, rtol=0, atol=1e-11)


def test_a_winner_with_too_few_trades_is_not_compared_with_shuffles():
    with pytest.warns(UserWarning, match="no combination closed"):
        facts = headroom.sweep(walk(0), **TREND, min_trades=1000, permutations=19).attrs
    assert facts["p_value"] == 1
    assert "too few trades" in facts["verdict"]


def test_many_symbols_give_few_warnings():
    with pytest.warns(UserWarning, match="never took a position|more warnings") as caught:
        headroom.sweep(dict.fromkeys(range(20), walk(0)), each=True, long="close < 0")
    assert len(caught) == 6
    assert str(caught[-1].message).startswith("15 more")
