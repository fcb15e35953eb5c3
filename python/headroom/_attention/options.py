"""The options of attention and decoding, which pass through every layer as one tuple."""

import operator
from typing import NamedTuple

from headroom._errors import InputError

Window = tuple[int | None, int | None]

LARGEST_INT = 2**31 - 1
_NUMBERS = frozenset((float, int, type(None)))


class Options(NamedTuple):
    """In the order of the extension's `AttendArguments`. It is plain Python, so `torch.compile` traces it."""

    causal: bool
    scale: float | None
    window: tuple[int, int]
    softcap: float
    pads_left: bool
    portable: bool
    check: bool
    dropout: float
    dropout_seed: int


def options_of(
    causal: bool = False,
    scale: float | None = None,
    window: Window | None = None,
    softcap: float | None = None,
    pads_left: bool = False,
    portable: bool = False,
    check: bool = False,
    dropout: float = 0.0,
    dropout_seed: int | None = None,
) -> Options:
    bounds = (-1, -1) if window is None else _bounds(window)
    seed = 0 if dropout_seed is None else _seed(dropout_seed)
    if not _NUMBERS.issuperset((type(scale), type(softcap), type(dropout))):
        _refuse_non_numbers(scale=scale, softcap=softcap, dropout=dropout)
    flags = bool(pads_left), bool(portable), bool(check)
    return Options(bool(causal), scale, bounds, softcap or 0.0, *flags, dropout or 0.0, seed)


def _refuse_non_numbers(**numbers: object) -> None:
    for name, number in numbers.items():
        if isinstance(number, str):
            raise TypeError(f"{name} must be a number, not a string")
        if getattr(number, "requires_grad", False):
            raise InputError(f"{name} gets no gradient: detach it, or multiply q by a scale that is learned")


def _seed(seed: int) -> int:
    if not 0 <= (seed := operator.index(seed)) < 2**63:
        raise InputError(f"dropout_seed must be from 0 to 2**63 - 1, not {seed}")
    return seed


def _bounds(window: Window) -> tuple[int, int]:
    if not hasattr(window, "__len__") or len(window) != 2:
        raise InputError(f"the window must be a pair (left, right), not {window!r}")
    left, right = (-1 if side is None else operator.index(side) for side in window)
    if min(left, right) < -1:
        raise InputError(f"each side of the window must be 0 or more, or -1 for no bound, not {window!r}")
    return (-1 if left > LARGEST_INT else left), (-1 if right > LARGEST_INT else right)
