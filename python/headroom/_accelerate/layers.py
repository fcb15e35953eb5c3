"""Keeps the fused paths of PyTorch's attention layers open inside a block.

The layers leave those paths under any mode, and then give another layout or type, and refuse nested tensors.
So while a block is open, they run their own code with a test that overlooks Headroom's mode.
"""

import functools
import threading
from types import FunctionType, SimpleNamespace
from typing import Any

import torch

from headroom._accelerate.mode import Routing
from headroom._attention.tensors import is_plain


def _has_other_torch_function(tensors: Any) -> bool:
    core: Any = torch._C
    if not torch.overrides.has_torch_function(tensors):
        return False
    modes = [core._get_function_stack_at(i) for i in range(core._len_torch_function_stack())]
    return any(not isinstance(mode, Routing) for mode in modes) or any(
        not is_plain(x) and type(x).__torch_function__ is not core._disabled_torch_function_impl
        for x in tensors
    )


class _Torch:
    """What the name `torch` means to the layers."""

    overrides = SimpleNamespace(has_torch_function=_has_other_torch_function)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


def _with_names(function: Any, names: dict[str, Any]) -> FunctionType:
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _overlooking(original: Any) -> Any:
    # Given a module's name, torch.compile would look the names up there.
    names = {name: value for name, value in original.__globals__.items() if name != "__name__"}
    rebound = _with_names(original, {**names, "torch": _Torch()})

    def forward(*arguments: Any, **options: Any) -> Any:
        return rebound(*arguments, **options)

    # TorchScript reads the wrapped function's source, but the wrapper's names.
    return functools.wraps(original)(_with_names(forward, original.__globals__))


_LAYERS: tuple[Any, ...] = (
    torch.nn.MultiheadAttention,
    torch.nn.TransformerEncoderLayer,
    torch.nn.TransformerEncoder,
)
_FORWARDS = [(layer, layer.forward, _overlooking(layer.forward)) for layer in _LAYERS]
_lock = threading.Lock()
_modes: set[Routing] = set()


def keep_fused_paths(mode: Routing) -> None:
    with _lock:
        _modes.add(mode)
        for layer, original, ours in _FORWARDS:
            if layer.forward is original:
                layer.forward = ours


def restore(mode: Routing) -> None:
    """The classes are PyTorch's again once no thread has a block."""
    with _lock:
        _modes.discard(mode)
        for layer, original, ours in _FORWARDS:
            if not _modes and layer.forward is ours:
                layer.forward = original
