"""What was released stays. Each list in fixtures/public may grow, and no word in it may go or change."""

import dataclasses
import inspect
import json
import operator
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import headroom
from headroom._backtest.backtests import Options
from support import random_walk

FIXTURES = Path(__file__).parents[2] / "fixtures"
PROBE = FIXTURES / "probe-v1.json"
PRICES = pd.DataFrame(
    {"close": random_walk(2000)}, pd.date_range("2024", periods=2000, freq="h", name="time")
)
RULE = {"strategy": "hma-hma3", "params": {"n": "6:20"}, "device": "cpu"}
SWEEP = "sweep a.csv --strategy hma-hma3 --param n=6:20"
RUNS = {
    "solve": "solve a.npy",
    "sparse": "solve a.mtx --storage sparse",
    "storage": "solve a.mtx",
    "sweep": f"{SWEEP} -o rows.csv --trades trades.csv --equity equity.csv",
    "fp32": f"{SWEEP} --precision fp32 --gate-fills 100% --gate-trades 100% --gate-bps 1e6",
    "walk-forward": f"{SWEEP} --walk-forward 2 -o folds.csv",
    "luck": f"{SWEEP} --permutations 3 --pbo --rank-by plateau(sharpe) --size 0.5 -o rows.csv "
    "--trades trades.csv",
    "lstsq": "lstsq a.npy a.npy",
    "each": f"{SWEEP} --each",
    "shard": f"{SWEEP} --shard 1/2 -o a.shard",
    "merge": "merge sweep-v1.shard",
    "attend": "attend a.safetensors",
    "probe": "probe --device cpu --threads 1 --compare probe-v1.json",
    "payoff": "payoff solve a.npy --budget 0.3 --predict probe-v1.json",
    "unlock": "unlock --root system",
    "demo": "demo --device cpu",
    "mpi": "solve a.npy --threads 1",
    "lanes": "lanes --samples 20",
}


def released(kind):
    """A line is `subject: words`, and a subject may take several."""
    subjects = {}
    for line in (FIXTURES / "public" / f"{kind}.txt").read_text().splitlines():
        subject, _, words = line.partition(":")
        subjects.setdefault(subject, []).extend(words.split())
    return subjects


def each_released(kind):
    subjects = released(kind)
    return pytest.mark.parametrize(("subject", "words"), subjects.items(), ids=list(subjects))


def assert_kept(words, today):
    assert [word for word in words if word not in today] == []


def program(name):
    path = Path(headroom.__file__).parent / "bin" / name
    if name == "headroom-mpi" and not path.exists():
        pytest.skip("built without MPI")
    return path


def output_of(*words, folder=None):
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def paths_in(value, prefix=""):
    """Every key, as `outer.inner`. A list stands for its items."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield prefix + key
            yield from paths_in(inner, f"{prefix}{key}.")
    elif isinstance(value, list):
        for item in value:
            yield from paths_in(item, prefix)


def arguments_of(name):
    """Each as `name` or `name=default`, after its position if it has one, as in `0.a`."""
    words = []
    for place, each in enumerate(inspect.signature(operator.attrgetter(name)(headroom)).parameters.values()):
        if each.kind == each.VAR_KEYWORD:
            words.append("**")
        elif each.kind == each.VAR_POSITIONAL:
            words.append(f"{place}.*")
        else:
            position = "" if each.kind == each.KEYWORD_ONLY else f"{place}."
            default = "" if each.default is each.empty else f"={each.default!r}".replace(" ", "")
            words.append(position + each.name + default)
    return words


def names_in(subject):
    if subject in ("headroom", "sweep options"):
        return headroom.__all__ if subject == "headroom" else list(Options.__annotations__)
    kind = getattr(headroom, subject)
    fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return [name for name in fields + dir(kind) if not name.startswith("_")]


def table_names(table):
    return [*filter(None, table.index.names), *table.columns, *paths_in(table.attrs, "attrs.")]


def result_names(subject):
    probe = headroom.read_probe(PROBE)
    return {
        "sweep": lambda: table_names(headroom.sweep(PRICES, **RULE)),
        "luck": lambda: table_names(
            headroom.sweep(PRICES, **RULE, permutations=3, pbo=True, rank_by="plateau(sharpe)")
        ),
        "trades": lambda: table_names(headroom.trace(PRICES, "hma-hma3", params={"n": 9}).trades),
        "equity": lambda: table_names(headroom.trace(PRICES, "hma-hma3", params={"n": 9}).equity),
        "folds": lambda: table_names(headroom.walk_forward(PRICES, windows=2, **RULE).folds),
        "probe": lambda: list(paths_in(vars(probe))),
        "comparison": lambda: list(paths_in(vars(headroom.compare_probes(probe, probe)))),
    }[subject]()


def flags_of(command):
    """Each flag, and each choice that its help lists in braces as `flag=choice`."""
    name, *words = command.split()
    text = output_of(program(name), *words, "--help")
    flags = []
    for names, choices in re.findall(r"^  (-[\w,-]+)(?: \{(\S+)\})?", text, re.MULTILINE):
        flags += names.split(",") + [f"{names}={choice}" for choice in choices.split(",") if choice]
    return flags


def write_inputs(folder):
    np.save(folder / "a.npy", np.eye(64) + 0.001)
    (folder / "a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 2\n2 2 3\n")
    PRICES.to_csv(folder / "a.csv")
    tensors = {
        name: {"dtype": "F16", "shape": [1, 2, 1, 64], "data_offsets": [256 * i, 256 * i + 256]}
        for i, name in enumerate("qkv")
    }
    header = json.dumps(tensors).ljust(512).encode()
    (folder / "a.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(768))
    for sample in PROBE, FIXTURES / "sweep-v1.shard":
        (folder / sample.name).symlink_to(sample)
    card = folder / "system/sys/bus/pci/devices/0000:01:00.0"
    card.mkdir(parents=True)
    for name, text in {"vendor": "0x10de", "device": "0x2204", "class": "0x030000"}.items():
        (card / name).write_text(text)


def fields_of(run, folder):
    """The keys of its JSON, and the columns of each CSV file that it writes as `file/column`."""
    write_inputs(folder)
    command = program("headroom-mpi" if run == "mpi" else "headroom")
    fields = list(paths_in(json.loads(output_of(command, *RUNS[run].split(), "--json", folder=folder))))
    for table in sorted(set(folder.glob("*.csv")) - {folder / "a.csv"}):
        fields += [f"{table.stem}/{column}" for column in pd.read_csv(table).columns]
    return fields


@each_released("arguments")
def test_a_function_keeps_its_arguments_and_needs_no_more(subject, words):
    today = arguments_of(subject)
    assert_kept(words, today)
    assert_kept([word for word in today if not re.search("[=*]", word)], words)


@each_released("names")
def test_python_keeps_its_names(subject, words):
    assert_kept(words, names_in(subject))


@each_released("results")
def test_a_result_keeps_its_columns_and_keys(subject, words):
    assert_kept(words, result_names(subject))


@each_released("flags")
def test_a_command_keeps_its_flags(subject, words):
    assert_kept(words, flags_of(subject))


@each_released("fields")
def test_a_command_keeps_its_fields(subject, words, tmp_path, request):
    if subject == "lanes":
        request.getfixturevalue("gpu")
    assert_kept(words, fields_of(subject, tmp_path))
