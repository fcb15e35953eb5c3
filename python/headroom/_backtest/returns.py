from typing import TYPE_CHECKING, Any

import numpy as np

from headroom._backtest.backtests import whole_number
from headroom._backtest.prices import times_of
from headroom._backtest.report import is_sweep_table
from headroom._backtest.sources import best_rows, unpacked
from headroom._errors import InputError
from headroom._extras import require
from headroom._request import Place, Progress, requesting

if TYPE_CHECKING:
    import pandas as pd


def returns(table: Any, top: int = 100, *, threads: int = 0, progress: Progress = None) -> "pd.DataFrame":
    """The daily returns of a sweep's best rows.

    Args:
        table: What `sweep` or `merge` gave for one symbol or a basket. A frame may have been filtered since.
        top: How many rows, by the sweep's own ranking.

    Returns:
        A column for each, the best first, labelled by its parameters. The index is each day's last bar.
    """
    require("pandas", "returns", "pandas")
    import pandas as pd

    top = whole_number("top", top, least=1)
    columns, facts, source = unpacked(table) if is_sweep_table(table) else ({}, {}, None)
    if source is None or not source.facts["best"].keys() <= columns.keys():
        raise InputError(
            "returns takes the table of one sweep with all its parameters, "
            "and not one that was saved, joined to others or made by each=True"
        )
    if source.has_changed():
        raise InputError("the prices have changed since the sweep")
    rows = best_rows(columns, facts, top)
    picked = {name: columns[name][rows] for name in source.facts["best"]}
    grids = [{name: np.array([own[i]], float) for name, own in picked.items()} for i in range(len(rows))]
    with (
        source.setup.running() as (backtests, _),
        requesting("replaying", Place.for_host_input("cpu"), threads, progress) as request,
    ):
        bars, found = backtests.returns(request, source.bars, grids)
    labels = pd.DataFrame(index=range(len(rows)), data=picked)
    names = labels.set_index(list(picked)).index if picked else labels.index
    return pd.DataFrame(np.reshape(found, (len(rows), len(bars))).T, times_of(source.bars)[bars], names)
