"""What every route asks before it takes a call."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from headroom import _native
from headroom._accelerate import block

_Function = TypeVar("_Function", bound=Callable[..., Any])


def while_compiling(function: _Function) -> _Function:
    """`torch.compile` calls it as it traces, and keeps only the result."""
    torch.compiler.assume_constant_result(function)  # type: ignore[no-untyped-call, unused-ignore]
    return function


@while_compiling
def count(reason: str | None) -> None:
    block.count(reason)


@while_compiling
def has_gpu() -> bool:
    return _native.gpu_count() > 0


@while_compiling
def _may_be_repeated(trains: bool) -> bool:
    core: Any = torch._C
    hooks = core._autograd._top_saved_tensors_default_hooks(True)
    return bool(core._current_graph_task_id() != -1 or (trains and hooks))


def why_not_in_training(trains: bool, dropout_p: float) -> str | None:
    """Activation checkpointing repeats a call during the backward pass, where no mode sees it."""
    if _may_be_repeated(trains):
        return "activation checkpointing may repeat the call outside the block"
    if dropout_p and not trains:
        return "dropout without gradients may be repeated by activation checkpointing"
    return None
