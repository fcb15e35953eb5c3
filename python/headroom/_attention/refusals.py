"""What the interfaces of other libraries allow, and Headroom does not take."""

import sys
from typing import Any

from headroom._arrays.tracers import refuse_symbols
from headroom._errors import InputError


def refuse_options(**used: object) -> None:
    for name, is_used in used.items():
        if is_used:
            raise InputError(f"{name} is not supported by Headroom's attention")


def require_seed(dropout: float, dropout_seed: int | None) -> None:
    if dropout and dropout_seed is None:
        raise InputError(
            "dropout needs a dropout_seed here, since attend_backward must drop the same weights"
        )


def require_tensors(**tensors: Any) -> None:
    torch = sys.modules.get("torch")
    for name, tensor in tensors.items():
        if torch is None or not isinstance(tensor, torch.Tensor):
            refuse_symbols(tensor)
            raise TypeError(f"{name} must be a PyTorch tensor: headroom.attend takes other arrays")
        if tensor.is_nested:
            raise InputError(f"{name} is nested, which is not supported: give headroom.attend its offsets")
