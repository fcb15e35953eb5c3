import re
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def test_every_recipe_trades_and_passes_its_check():
    setup, *recipes = re.findall(r"```python\n(.*?)```", (DOCS / "recipes.md").read_text(), re.DOTALL)
    names = {}
    exec(setup, names)
    assert len(recipes) == 7
    for recipe in recipes:
        exec(recipe, names)
        table = names.pop("table")
        assert table.attrs["check"]["rows"] > 0
        assert table.trades.min() > 5, recipe
