"""The manual's links lead somewhere, its indexes are whole, and its worked examples print what it shows."""

import re
import shlex
from pathlib import Path

import pytest

import headroom
from support import run_python

ROOT = Path(__file__).parents[3]
INDEX = ROOT / "docs" / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))

# The rest of such a line depends on the machine, or on the order in which it sums.
MACHINE_LINE = r"^(device|why|time|fp32 lu +accepted|backward error|condition|error in x|check +passed)\b.*"


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    """Each link's file, and the heading that it names there."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name if name else page).resolve(), anchor


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), flags=re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), flags=re.DOTALL)[1]


def on_any_machine(output):
    return re.sub(MACHINE_LINE, r"\1", output, flags=re.MULTILINE)


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *PAGES], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_to_a_file_and_to_one_heading(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchors(target).count(anchor) == 1, f"{target.name}#{anchor}"


@pytest.mark.parametrize("index", [ROOT / "README.md", INDEX], ids=["readme", "index"])
def test_every_page_is_listed(index):
    listed = {target for target, _ in links(index)}
    assert {page.resolve() for page in PAGES if page != index} - listed == set()


@pytest.mark.parametrize(
    ("engine", "needs"),
    [("solve", "numpy"), ("fitting", "numpy"), ("sweep", "pandas"), ("attend", "safetensors")],
)
def test_a_worked_example_prints_what_its_page_shows(engine, needs, tmp_path, monkeypatch):
    pytest.importorskip(needs)
    page = ROOT / "docs" / f"{engine}.md"
    command, _, shown = first_block(page, "console").partition("\n")
    # The package may be on a relative PYTHONPATH, which must outlast the change of folder.
    monkeypatch.setenv("PYTHONPATH", str(Path(headroom.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    exec(first_block(page, "python"), {})
    printed = run_python("-m", *shlex.split(command.removeprefix("$ "))).stdout
    assert on_any_machine(printed) == on_any_machine(shown)
