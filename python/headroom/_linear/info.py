from dataclasses import dataclass
from typing import Any

from headroom._reported import Reported


@dataclass(frozen=True)
class Attempt:
    """One factorization, and the refinement on it."""

    factor: str
    decomposition: str
    """One of "lu", "cholesky", "unpivoted-lu" and "banded-lu"."""
    refine: str
    reason: str
    """Why this precision was tried."""
    outcome: str
    """Either "accepted", or why it was not."""
    accepted: bool
    iterations: int
    predicted_iterations: int
    seconds: float
    residuals: tuple[float, ...]
    """The worst residual over the largest that is accepted, before the first step and after each."""


@dataclass(frozen=True)
class SolveInfo(Reported):
    """What happened in a solve. The errors of a float32 answer include its rounding."""

    _command = "solve"

    device: str
    seconds: float
    factor: str
    refine: str
    iterations: int
    backward_error: float
    """|b - Ax| / (|A||x| + |b|) in the infinity norm, for the worst right-hand side."""
    condition_estimate: float | None
    """Of the equilibrated matrix, in the infinity norm."""
    forward_error_bound: float | None
    """On |x - exact| / |x| in the infinity norm."""
    attempts: tuple[Attempt, ...]
    device_reason: str = ""
    """Why "auto" chose the device. Empty when there was no choice to make."""
    storage: str = "dense"
    """Of the factors: "dense" or "sparse"."""
    storage_reason: str = ""
    """Why "auto" chose the storage of a sparse matrix."""
    factor_bytes: int | None = None
    """The size of sparse factors."""
    componentwise_error: float = 0.0
    """The largest |b - Ax| / (|A||x| + |b|) of any single equation."""
    singular: bool = False
    """Whether `singular="allow"` let a singular matrix through. `forward_error_bound` is then infinite."""


def describe(systems: list[dict[str, Any]], *, stacked: bool) -> SolveInfo | list[SolveInfo]:
    infos = [
        SolveInfo(**{**fields, "attempts": tuple(Attempt(**attempt) for attempt in fields["attempts"])})
        for fields in systems
    ]
    return infos if stacked else infos[0]
