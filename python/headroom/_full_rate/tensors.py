"""Hands a layer's tensors to the extension, and registers `torch.ops.headroom.full_rate_linear`."""

import torch
from torch import Tensor

from headroom import _native
from headroom._arrays.tracers import is_intercepted, needs_gradients
from headroom._attention.heads_first import autocast_type, lowered
from headroom._attention.tensors import current_stream, export_rows, is_plain

TYPES = (torch.bfloat16, torch.float16)


def under_autocast(x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
    if (dtype := autocast_type(x)) is None:
        return x, weight, bias
    return lowered(x, dtype), lowered(weight, dtype), None if bias is None else lowered(bias, dtype)


def why_unfit(x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    if x.dtype not in TYPES:
        return f"x must be bfloat16 or float16, not {x.dtype}"
    for name, tensor in ("x", x), ("weight", weight), ("bias", bias):
        if tensor is None:
            continue
        if tensor.is_nested or tensor.layout != torch.strided:
            return f"{name} is nested or sparse"
        if tensor.dtype != x.dtype or tensor.device != x.device:
            return f"{name} is {tensor.dtype} on {tensor.device}, but x is {x.dtype} on {x.device}"
    if weight.ndim != 2 or x.ndim == 0 or x.size(-1) != weight.size(1):
        return (
            f"x is {list(x.shape)} and weight {list(weight.shape)}, not [..., inputs] and [outputs, inputs]"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        return f"bias is {list(bias.shape)}, not [{weight.size(0)}]"
    if needs_gradients(torch, x, weight, bias):
        return "a full-rate product has no gradient: call it under torch.no_grad()"
    return None


def _allocate_out(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.size(0)))


def launch(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not x.is_cuda or x.numel() == 0 or weight.numel() == 0:
        return torch.nn.functional.linear(x, weight, bias).contiguous()
    out, rows = _allocate_out(x, weight, bias), x.detach().reshape(-1, x.size(-1))
    # From PyTorch's allocator, which holds most of a full card.
    size = _native.full_rate_workspace_bytes(rows.size(0), rows.size(1), weight.size(0))
    _native.full_rate_linear(
        export_rows(rows),
        export_rows(weight.detach()),
        None if bias is None else export_rows(bias.detach()),
        export_rows(out),
        export_rows(x.new_empty(size, dtype=torch.uint8)),
        current_stream(x.get_device()),
    )
    return out


_op = torch.library.custom_op("headroom::full_rate_linear", launch, mutates_args=())
_op.register_fake(_allocate_out)


def multiply(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if torch.compiler.is_compiling() or is_intercepted(torch) or not all(map(is_plain, (x, weight, bias))):
        traced: Tensor = _op(x, weight, bias)
        return traced
    return launch(x, weight, bias)
