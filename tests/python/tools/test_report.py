"""Every kind of page: well formed, true to its result, and at home in a browser."""

import copy
import csv
import dataclasses
import gc
import json
import os
import random
import re
import shutil
import subprocess
import weakref
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import headroom
from browser import Browser
from headroom._backtest.report import sweep_fields
from headroom._reported import render
from support import random_walk

FIXTURES = Path(__file__).parents[2] / "fixtures"
PROGRAM = Path(headroom.__file__).parent / "bin" / "headroom"
SVG = "{http://www.w3.org/2000/svg}"
MARKUP = "<img src=x onerror=alert(1)>&amp;\"'"
RULE = {"long": "ema(n) > sma(m)", "params": {"n": range(2, 22), "m": range(10, 130, 2)}, "device": "cpu"}
RULE_FLAGS = ["--long", "ema(n) > sma(m)", "--param", "n=2:21", "m=10:128:2", "--device", "cpu"]
SAMPLES = {"demo": "demo", "lanes": "lanes", "payoff": "payoff", "probe": "probe-v1"}


def prices(bars=3000, seed=0):
    return pd.DataFrame(
        {"close": random_walk(bars, seed)}, pd.date_range("2024", periods=bars, freq="h", name="time")
    )


def sample(command):
    return json.loads((FIXTURES / f"{SAMPLES[command]}.json").read_bytes())


def run(*arguments, exit_code=0):
    result = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, timeout=300)
    assert result.returncode == exit_code, result.stderr
    return result.stdout


def page_of(folder, *arguments, exit_code=0):
    run(*arguments, "--report", folder / "page.html", exit_code=exit_code)
    return (folder / "page.html").read_text(encoding="utf-8")


def text_of(page):
    """The page must be well-formed XML, with nothing in it that could run or load."""
    root = ElementTree.fromstring(page)
    for element in root.iter():
        assert element.tag not in {"script", "img", "iframe", "a"}
        assert not any(name.startswith("on") for name in element.attrib)
        if element.tag.startswith(SVG):
            assert not re.search("nan|inf", " ".join(element.attrib.values()))
    return "\n".join(root.itertext())


def charts_of(page):
    """By title. Each must stand alone."""
    svgs = re.findall(r"<svg .*?</svg>", page, re.DOTALL)
    return {ElementTree.fromstring(svg).find(f"{SVG}title").text: svg for svg in svgs}


def save_batch(path):
    tensor = np.random.default_rng(0).standard_normal((40, 2, 64)).astype(np.float16)
    tensors = dict.fromkeys("qkv", tensor) | {"cu_seqlens": np.array([0, 10, 40], np.int32)}
    header, data = {}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": "F16" if name in "qkv" else "I32",
            "shape": array.shape,
            "data_offsets": offsets,
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def graded_matrix(condition, n=100):
    left, right = np.linalg.qr(np.random.default_rng(0).standard_normal((2, n, n)))[0]
    return left * np.geomspace(1, 1 / condition, n) @ right


def compared_probe():
    after = sample("probe")
    gpu = after["gpus"][0]
    gpu |= {"rate_cap": "full", "power_limit_watts": 400}
    gpu["issue_rates"] |= {"fp16_into_fp32": 512, "bf16_into_fp32": 512, "tf32_into_fp32": 256}
    products = {product["type"]: product for product in gpu["products"]}
    products["bf16"]["flops"] *= 1.8
    products["int8"]["digest"] = "0" * 16
    before = headroom.read_probe(FIXTURES / "probe-v1.json")
    return headroom.compare_probes(before, headroom.Probe(json.dumps(after)))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    files = [folder / "plain.csv", folder / f"{MARKUP}.csv"]
    for seed, file in enumerate(files):
        prices(seed=seed).to_csv(file)
    prices(50).assign(volume=1e9 + np.resize([1, -1], 50)).to_csv(
        folder / "ties.csv"
    )  # FP32 rounds these to ties.
    np.save(folder / "a.npy", graded_matrix(1e11))
    five = [
        "--long",
        "ema(a) > sma(b + c + d + e)",
        "--param",
        "a=2:9",
        "b=5:30:5",
        "c=1,2",
        "d=0:2",
        "e=0,9",
    ]
    return {
        "solve": page_of(folder, "solve", folder / "a.npy", "--device", "cpu", "--factor", "fp32"),
        "attend": page_of(folder, "attend", save_batch(folder / "batch.safetensors")),
        "sweep": page_of(folder, "sweep", files[0], *RULE_FLAGS),
        "top": page_of(folder, "sweep", files[0], *RULE_FLAGS, "--top", "40", "--rank-by", "max_drawdown"),
        "one": page_of(
            folder, "sweep", files[0], "--strategy", "hma-hma3", "--param", "n=6:60", "--check", "off"
        ),
        "none": page_of(folder, "sweep", files[0], "--long", "close < 0"),
        "five": page_of(folder, "sweep", files[0], *five),
        "walk": page_of(folder, "sweep", files[0], *RULE_FLAGS, "--walk-forward"),
        "each": page_of(folder, "sweep", *files, *RULE_FLAGS, "--each"),
        "each-walk": page_of(
            folder, "sweep", *files, *RULE_FLAGS, "--each", "--walk-forward", "3", "--check", "off"
        ),
        "failed": page_of(
            folder, "sweep", folder / "ties.csv", "--long", "volume > 1e9", "--precision", "fp32", exit_code=1
        ),
        "unlock": page_of(folder, "unlock", "--root", folder),
        "trace": headroom.report(headroom.trace(random_walk(500), long="close > sma(9)")).html,
        "compare": headroom.report(compared_probe()).html,
        "other": render("other", {"a": MARKUP, "b": [{"c": [1, None]}, {"d": {"e": True}}]}, fragment=False),
    } | {command: render(command, sample(command), fragment=False) for command in SAMPLES}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or pytest.skip("no chromium")
    opened = Browser(program, tmp_path_factory.mktemp("profile"))
    yield opened
    opened.close()


CUT_OFF = """[...document.querySelectorAll('svg text')].filter(text => {
  const box = text.getBBox(), view = text.ownerSVGElement.viewBox.baseVal;
  return box.x < 0 || box.y < 0 || box.x + box.width > view.width || box.y + box.height > view.height;
}).map(text => text.textContent)"""


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_every_page_opens_with_no_error_and_no_request_and_fits(browser, pages, tmp_path, width, scheme):
    for name, page in pages.items():
        path = tmp_path / f"{name}.html"
        path.write_text(page, encoding="utf-8")
        assert browser.open(path, width, scheme) == (set(), []), name
        if folder := os.environ.get("HEADROOM_SCREENSHOTS"):
            Path(folder, f"{name}-{width}.png").write_bytes(browser.screenshot())
        assert browser.evaluate("document.documentElement.scrollWidth") <= width, name
        assert browser.evaluate("document.querySelectorAll('svg').length") == page.count("<svg ")
        assert browser.evaluate(CUT_OFF) == [], name


def test_the_browser_would_notice_a_request_and_an_error(browser, tmp_path):
    path = tmp_path / "bad.html"
    path.write_text('<img src="missing.png"><svg><path d="Mnan 0"/></svg>')
    requests, console = browser.open(path, 800)
    assert requests == {(tmp_path / "missing.png").as_uri()}
    assert len(console) == 2


def test_each_page_has_its_charts(pages):
    expected = {
        "solve": {"Residual by step", "Time by attempt"},
        "sweep": {"The winner's equity", "total_return by m and n"},
        "top": {"max_drawdown by m and n"},
        "one": {"total_return by n"},
        "five": {"total_return by a and b", "total_return by d and c"},
        "walk": {"Equity out of sample", "Return in each test window"},
        "each": {"Total return by symbol", "The winner's equity"},
        "lanes": {"Latency from launch to sync", "Latency on the device"},
        "payoff": {"Speed-up of solve by size", "Algorithm \N{MULTIPLICATION SIGN} hardware = total"},
        "compare": {"Before and after: GPU 0", "Roofline"},
    }
    for name, page in pages.items():
        assert "No finite value" not in text_of(page), name
        assert charts_of(page).keys() >= expected.get(name, set())


def test_a_page_says_how_far_to_trust_it(pages):
    assert "Check passed" in pages["sweep"]
    assert "Not checked" in pages["one"]
    assert "Not checked" in pages["each-walk"]
    assert "Check FAILED" in pages["failed"]
    assert charts_of(pages["failed"]) == {}
    assert "Only the 40 rows" in pages["top"]
    assert "bits differ for int8" in pages["compare"]
    assert pages["compare"].count("DIFFERENT") == 1
    assert "23.9 to 28.6, extrapolated" in pages["payoff"]
    assert "13.5 to 16.1, predicted" in render(
        "payoff", sample("payoff") | {"predicted": True}, fragment=True
    )


def test_names_stay_text(pages, tmp_path):
    assert MARKUP in text_of(pages["each"])
    assert MARKUP in text_of(pages["other"])
    table = headroom.sweep({MARKUP: prices(200), "a\x01": prices(200)}, each=True, **RULE)
    assert MARKUP in text_of(headroom.report(table).html)

    names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\N{FULLWIDTH EQUALS SIGN}1", '=a,"b";\n=c']
    files = [tmp_path / f"{name}.csv" for name in names]
    for file in [*files, not_utf8 := tmp_path / os.fsdecode(b"\xff.csv")]:
        prices(200).to_csv(file)
    assert "\ufffd" in text_of(page_of(tmp_path, "sweep", not_utf8, "--each", *RULE_FLAGS))
    tables = {flag: tmp_path / f"table{flag}.csv" for flag in ("-o", "--trades", "--equity")}
    run(
        "sweep",
        *files,
        "--each",
        "--long",
        "close > sma(3)",
        *[word for pair in tables.items() for word in pair],
    )
    for path in tables.values():
        with path.open(newline="", encoding="utf-8") as file:
            assert {row["symbol"] for row in csv.DictReader(file)} == {"'" + name for name in names}


def test_any_field_may_be_missing_or_odd():
    def spoil(value):
        if chance.random() < 0.06:
            return copy.copy(chance.choice([None, 0, -1, 1e308, 5e-324, float("nan"), MARKUP, [], {}, [[]]]))
        if isinstance(value, dict):
            return {key: spoil(item) for key, item in value.items()}
        return [spoil(item) for item in value] if isinstance(value, list) else value

    chance = random.Random(1)
    a = graded_matrix(1e11)
    results = {command: sample(command) for command in SAMPLES} | {
        "probe": compared_probe()._report_fields(),
        "solve": dataclasses.asdict(headroom.solve(a, a[0], return_info=True)[1]),
        "sweep": headroom.walk_forward(prices(900), **RULE)._report_fields(),
        "attend": {},
        "unlock": {},
    }
    for command, result in results.items():
        for _ in range(40):
            assert command in text_of(
                render(command, {k: spoil(v) for k, v in result.items()}, fragment=False)
            )


def test_python_draws_a_sweep_as_the_command_does(pages, tmp_path):
    page = headroom.report(headroom.sweep(prices(), **RULE), tmp_path / "page.html")
    assert charts_of(page.html) == charts_of(pages["sweep"]) == charts_of(page._repr_html_())
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == page.html
    assert "<body" not in page._repr_html_()
    records = headroom.sweep(prices(), **RULE, as_frame=False)
    assert charts_of(headroom.report(records).html) == charts_of(pages["sweep"])
    assert charts_of(headroom.walk_forward(prices(), **RULE)._repr_html_()) == charts_of(pages["walk"])


def test_a_changed_table_gets_only_what_is_still_true():
    closes = random_walk(500)
    table = headroom.sweep(closes, **RULE, stop_loss="1%,2%")
    assert "The winner's equity" in charts_of(headroom.report(table).html)
    page = headroom.report(table.drop(table.total_return.idxmax()).reset_index()).html
    assert "total_return by m and n" in charts_of(page)
    assert "The winner's equity" in charts_of(page)
    assert "no equity curve" in headroom.report(table.droplevel("m")).html
    assert "Deflated Sharpe" not in page
    assert "Best by" not in headroom.report(table.head(0)).html
    closes[100] *= 2
    assert "prices have changed" in headroom.report(table).html
    watch = weakref.ref(closes)
    del closes, table
    gc.collect()
    assert watch() is None


@pytest.mark.parametrize("metric", ["sharpe", "max_drawdown", "trades"])
def test_a_page_ranks_a_table_as_the_sweep_does(metric):
    options = {**RULE, "rank_by": metric, "min_trades": 20}
    best = headroom.sweep(prices(), **options, top=10)
    top = sweep_fields(headroom.sweep(prices(), **options))["top"]
    assert [tuple(row[name] for name in best.index.names) for row in top] == list(best.index)
    assert sweep_fields(best[[metric]])["best"][metric] == best[metric].iloc[0]


def test_a_million_rows_make_a_small_page():
    table = headroom.sweep(random_walk(40), long="close > n + m", params={"n": range(1000), "m": range(1000)})
    page = headroom.report(table).html
    assert "share a cell" in page
    assert len(page) < 200_000


@pytest.mark.parametrize("refine", ["ir", "gmres"])
def test_a_solve_keeps_its_residual_at_each_step(refine, device):
    a = graded_matrix(1e5)
    info = headroom.solve(a, a[0], factor="fp32", refine=refine, device=device, return_info=True)[1]
    residuals = info.attempts[-1].residuals
    assert len(residuals) == info.iterations + 1 > 2
    assert residuals[0] > residuals[1] > 1 >= residuals[-1]
    assert "Residual by step" in charts_of(info._repr_html_())


def test_what_has_no_page_is_refused(tmp_path):
    with pytest.raises(headroom.InputError, match="not this DataFrame"):
        headroom.report(prices(5))
    with pytest.raises(headroom.InputError, match=r"must end in \.html"):
        headroom.report(headroom.sweep(prices(200), **RULE), tmp_path / "prices.csv")
