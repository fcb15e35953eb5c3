"""SciPy's `assume_a`, which says what part of an array holds the matrix."""

from typing import Literal, get_args

from headroom._arrays.frameworks import Array, framework_of
from headroom._errors import InputError

Structure = Literal[
    "general", "gen", "banded", "diagonal", "tridiagonal", "upper triangular", "lower triangular",
    "symmetric", "sym", "hermitian", "her", "positive definite", "pos",
]  # fmt: skip


def as_assumed(a: Array, assume_a: str | None, lower: bool) -> Array:
    """The whole matrix. Only the library's own operations make it, so autograd follows them."""
    if assume_a not in (None, *get_args(Structure)):
        raise InputError(f"assume_a is None or one of {', '.join(get_args(Structure))}, not {assume_a!r}")
    if assume_a in (None, "general", "gen", "banded"):
        return a
    if hasattr(a, "tocoo"):
        raise InputError(f"assume_a={assume_a!r} is for dense arrays: give a sparse matrix whole")
    framework = framework_of(a)
    xp, a = framework.xp, a if hasattr(a, "requires_grad") else framework.adopt(a, a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        return a  # It is refused later, in the usual words.
    with framework.scope(a):
        if assume_a in ("diagonal", "tridiagonal"):
            width = int(assume_a == "tridiagonal")
            return xp.tril(xp.triu(a, -width), width)
        if assume_a in ("upper triangular", "lower triangular"):
            return xp.triu(a) if assume_a == "upper triangular" else xp.tril(a)
        inside = xp.tril(a, -1) if lower else xp.triu(a, 1)
        diagonal = xp.tril(xp.triu(a))
        if assume_a in ("symmetric", "sym") or "complex" not in framework.type_name(a):
            return inside + diagonal + inside.swapaxes(-1, -2)
        return inside + diagonal.real + inside.swapaxes(-1, -2).conj()
