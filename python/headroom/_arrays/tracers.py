"""Keeps work that a tracer cannot see out of its trace.

The extension reads and writes memory directly. A trace of that would hold the allocation of the answer and
not the work that fills it, so such a call runs outside the trace or is refused.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from headroom._errors import InputError

_Function = TypeVar("_Function", bound=Callable[..., Any])


def eagerly(function: _Function) -> _Function:
    """`torch.compiler.disable`, without importing PyTorch."""
    disabled: list[_Function] = []

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **options)
        if not disabled:
            disabled.append(sys.modules["torch"].compiler.disable(function))
        return disabled[0](*arguments, **options)

    return cast("_Function", call)


def is_intercepted(torch: Any) -> bool:
    """Whether a tracer, a transform or a mode sees this thread's PyTorch operations."""
    core = torch._C
    return bool(
        core._len_torch_dispatch_stack()
        or core._is_tracing()
        or core._are_functorch_transforms_active()
        or core._dispatch_tls_is_dispatch_key_included(core.DispatchKey.PreDispatch)
    )


def _only_counts_flops(torch: Any) -> bool:
    modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return (
        {type(mode).__module__ for mode in modes} == {"torch.utils.flop_counter"}
        and not torch._C._is_tracing()
        and not torch._C._are_functorch_transforms_active()
    )


def is_virtual(torch: Any, tensor: Any) -> bool:
    """Whether the tensor's values are not those in its memory, if it has any."""
    return bool(tensor.is_meta) or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def require_memory(torch: Any, tensor: Any) -> None:
    if is_virtual(torch, tensor):
        kind = "meta tensor" if type(tensor) is torch.Tensor else type(tensor).__name__
        raise InputError(f"Headroom reads a tensor's memory, so it cannot take a {kind} here")
    if tensor.layout != torch.strided:
        raise InputError("Headroom takes dense tensors: call to_dense() on a sparse one")


def is_lazy(tensor: Any) -> bool:
    """Whether a flag marks the tensor as negated, conjugated or zero. DLPack would drop it."""
    return bool(tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor())


def resolved(torch: Any, tensor: Any) -> Any:
    """With its values in its memory."""
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    return tensor.resolve_conj().resolve_neg()


def refuse_symbols(*values: object) -> None:
    """The stand-ins of JAX and `torch.fx`, which hold no values."""
    jax, fx = sys.modules.get("jax"), sys.modules.get("torch.fx")
    for value in values:
        if jax and isinstance(value, jax.core.Tracer):
            raise InputError("Headroom cannot be traced by jax.jit, grad or vmap: call it outside them")
        if fx and isinstance(value, fx.Proxy):
            raise InputError("Headroom cannot be traced by torch.fx.symbolic_trace: use torch.fx.wrap")


def untraced(value: Any) -> Any:
    """The value, fit to be read from memory."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        refuse_symbols(value)
        if torch and isinstance(value, (list, tuple)) and is_intercepted(torch):
            return [untraced(item) for item in value]
        return value
    if is_intercepted(torch) and not _only_counts_flops(torch):
        raise InputError(
            "this call cannot be traced or transformed by PyTorch, which would not see its work: "
            "make it outside make_fx, torch.export, torch.jit.trace, torch.func and dispatch modes"
        )
    require_memory(torch, value)
    refuse_gradients(torch, value)
    return resolved(torch, value.detach())


def _is_differentiated_outside(torch: Any, tensor: Any) -> bool:
    """Under nested transforms, a tensor shows only what the innermost one tracks."""
    functorch = torch._C._functorch
    while functorch.is_functorch_wrapped_tensor(tensor):
        if torch.autograd.forward_ad._current_level >= 0 and functorch.is_gradtrackingtensor(tensor):
            return True
        tensor = functorch.get_unwrapped(tensor)
        if tensor.requires_grad and torch.is_grad_enabled():
            return True
    return False


def needs_gradients(torch: Any, *tensors: Any) -> bool:
    """Some of the tensors may be None."""
    forward = torch.autograd.forward_ad
    nested = torch._C._are_functorch_transforms_active() and not torch.compiler.is_dynamo_compiling()
    for tensor in tensors:
        if tensor is not None and (
            (tensor.requires_grad and torch.is_grad_enabled())
            or (nested and _is_differentiated_outside(torch, tensor))
            or (forward._current_level >= 0 and forward.unpack_dual(tensor).tangent is not None)
        ):
            return True
    return False


def is_differentiated(*values: object) -> bool:
    """Whether `backward()` may need a call on them. Transforms and forward mode are refused further on."""
    torch = sys.modules.get("torch")
    if torch is None or not any(isinstance(x, torch.Tensor) and x.requires_grad for x in values):
        return False
    is_plain = not is_intercepted(torch) or _only_counts_flops(torch)
    return bool(is_plain and torch.is_grad_enabled() and torch.autograd.forward_ad._current_level < 0)


def refuse_gradients(torch: Any, *tensors: Any) -> None:
    if needs_gradients(torch, *tensors):
        raise InputError(
            "an input needs a gradient, and this call computes none in this way: "
            "pass tensor.detach(), or outside forward mode call it under torch.no_grad()"
        )
