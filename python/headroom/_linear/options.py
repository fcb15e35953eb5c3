from typing import Literal, get_args

from headroom import _native
from headroom._errors import InputError

Factor = Literal["auto", "fp8", "fp16", "bf16", "tf32", "fp16x3", "fp32", "fp64"]
Refine = Literal["auto", "ir", "gmres"]
Accuracy = Literal["standard", "full", "backward"]
Singular = Literal["refuse", "allow"]


def solve_options(
    factor: str, refine: str, accuracy: str, singular: str, estimate_error: bool = False
) -> _native.SolveOptions:
    for name, value, choices in (
        ("factor", factor, Factor),
        ("refine", refine, Refine),
        ("accuracy", accuracy, Accuracy),
        ("singular", singular, Singular),
    ):
        if not isinstance(value, str):
            raise InputError(f"{name} is one of {', '.join(map(repr, get_args(choices)))}, not {value!r}")
    return _native.SolveOptions.parse(factor, refine, accuracy, singular, bool(estimate_error))
