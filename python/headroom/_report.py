"""Results as web pages."""

import os
from dataclasses import dataclass, field
from typing import Any

from headroom import _native
from headroom._backtest.report import is_sweep_table, sweep_fields
from headroom._errors import InputError
from headroom._reported import Reported, render


@dataclass(frozen=True)
class Report:
    """A notebook shows it."""

    html: str = field(repr=False)
    """The whole page, which needs no other file."""
    _fragment: str = field(repr=False)

    def _repr_html_(self) -> str:
        return self._fragment


def report(result: Any, path: str | os.PathLike[str] | None = None) -> Report:
    """The page that `--report` writes, with its charts.

    Args:
        result: The table from `sweep`, or a `SolveInfo`, `Trace`, `WalkForward`, probe or payoff.
        path: Also write the page to this .html file.
    """
    if isinstance(result, Reported):
        command, fields = result._command, result._report_fields()
    elif is_sweep_table(result):
        command, fields = "sweep", sweep_fields(result)
    else:
        raise InputError(
            "report takes the table from sweep, one info from solve(..., return_info=True), or the result of "
            f"trace, walk_forward, probe or payoff, not this {type(result).__name__}"
        )
    page = Report(render(command, fields, fragment=False), render(command, fields, fragment=True))
    if path is not None:
        _native.save_report(path, page.html.encode())
    return page
