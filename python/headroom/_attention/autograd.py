"""The backward pass under PyTorch's autograd: one formula, for eager calls and for the traced op."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from headroom import _native
from headroom._arrays.tracers import is_intercepted, needs_gradients
from headroom._attention.batch import Batch, Gradients
from headroom._attention.heads_first import allocate_tokens_first
from headroom._attention.options import Options
from headroom._attention.tensors import (
    allocate_lse,
    allocate_out,
    fresh_offsets,
    launch,
    launch_backward,
    reused_offsets,
    silent_request,
)
from headroom._errors import InputError

# The types of the arguments that the extension can read as they are.
PLAIN = frozenset((Tensor, torch.nn.Parameter, type(None)))


class Setting(NamedTuple):
    """What a call has beside its tensors."""

    options: Options
    device: str
    threads: int
    heads_first: bool = False
    tokens_first: bool = False
    """With `heads_first`, the output is [batch, length, heads, dim] in memory."""

    @property
    def allocate(self) -> Callable[[Tensor, Tensor], Tensor]:
        return allocate_tokens_first if self.tokens_first else allocate_out


def is_traced() -> bool:
    return torch.compiler.is_compiling() or is_intercepted(torch)


def is_recorded(*tensors: Tensor | None) -> bool:
    """Whether autograd needs the call. It raises for the derivatives that Headroom has no formula for."""
    if not needs_gradients(torch, *tensors):
        return False
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        raise InputError(
            "attention has gradients by backward() and torch.autograd.grad, "
            "but not by torch.func or in forward mode"
        )
    return True


def _allocate_gradients(
    batch: Batch, mask_gradient: bool, sink_gradient: bool, layout: torch.memory_format
) -> Gradients:
    q, k, v, mask, sinks = *batch[:3], batch.mask, batch.sinks
    dq, dk, dv = (
        torch.empty_like(x, memory_format=layout if x.stride(-1) == 1 else torch.contiguous_format)
        for x in (q, k, v)
    )
    d_mask = d_sinks = None
    if mask_gradient and mask is not None:
        d_mask = mask.new_empty(mask.shape, dtype=torch.float32 if mask.dtype is torch.float64 else None)
    if sink_gradient and sinks is not None:
        d_sinks = sinks.new_empty(sinks.shape, dtype=torch.float32)
    return Gradients(dq, dk, dv, d_mask, d_sinks)


@torch.library.custom_op("headroom::attend_backward", mutates_args=())
def _backward_op(
    batch: list[Tensor | None],
    out: Tensor,
    lse: Tensor,
    d_out: Tensor,
    d_lse: Tensor | None,
    mask_gradient: bool,
    sink_gradient: bool,
    causal: bool,
    scale: float | None,
    window: list[int],
    softcap: float,
    pads_left: bool,
    portable: bool,
    check: bool,
    dropout: float,
    dropout_seed: int,
    device: str,
    threads: int,
    heads_first: bool,
) -> list[Tensor]:
    """It returns only the gradients that were asked for."""
    given = Batch._make(batch)
    left, right = window
    options = Options(
        causal, scale, (left, right), softcap, pads_left, portable, check, dropout, dropout_seed
    )
    gradients = _allocate_gradients(given, mask_gradient, sink_gradient, torch.contiguous_format)
    request = silent_request(given.q, device, threads)
    launch_backward(given, (out, lse, d_out, d_lse), gradients, options, request, fresh_offsets, heads_first)
    return [gradient for gradient in gradients if gradient is not None]


@_backward_op.register_fake
def _describe_gradients(batch: list[Tensor | None], *others: Any) -> list[Tensor]:
    gradients = _allocate_gradients(Batch._make(batch), others[4], others[5], torch.contiguous_format)
    return [gradient for gradient in gradients if gradient is not None]


def _refuse_second_order(ctx: Any, *gradients: Any) -> None:
    raise InputError("Headroom's attention has no second derivatives")


_backward_op.register_autograd(_refuse_second_order)


def save(ctx: Any, batch: Batch, setting: Setting, out: Tensor, lse: Tensor) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*batch, out, lse)
    ctx.setting = setting


def differentiate(ctx: Any, needed: Batch, d_out: Tensor | None, d_lse: Tensor | None) -> Batch:
    """`needed` says which of the batch's tensors need a gradient, and the result holds those."""
    if needed.alibi_slopes:
        raise InputError(
            "Headroom gives ALiBi's slopes no gradient: detach them, or pass their bias as the mask"
        )
    if any(x is not None and torch._C._functorch.is_legacy_batchedtensor(x) for x in (d_out, d_lse)):
        raise InputError("Headroom's attention takes one gradient at a time, so not is_grads_batched=True")
    *tensors, out, lse = ctx.saved_tensors
    batch, (options, device, threads, heads_first, _) = Batch._make(tensors), ctx.setting
    outputs = out, lse, torch.zeros_like(out) if d_out is None else d_out, d_lse
    wanted = bool(needed.mask), bool(needed.sinks)
    # With create_graph=True, the op records that it cannot be differentiated.
    if torch.is_grad_enabled() or is_traced() or out.is_meta or not PLAIN.issuperset(map(type, outputs)):
        dq, dk, dv, *rest = torch.ops.headroom.attend_backward.default(
            tensors, *outputs, *wanted, *options, device, threads, heads_first
        )
        d_mask, d_sinks = rest[0] if needed.mask else None, rest[-1] if needed.sinks else None
    else:
        dq, dk, dv, d_mask, d_sinks = gradients = _allocate_gradients(batch, *wanted, torch.preserve_format)
        request = silent_request(batch.q, device, threads)
        launch_backward(batch, outputs, gradients, options, request, reused_offsets, heads_first)
    return Batch(dq, dk, dv, mask=d_mask, sinks=d_sinks)


class Attention(torch.autograd.Function):
    """For plain tensors outside any tracer, where the op's dispatch would only cost time."""

    @staticmethod
    def forward(ctx: Any, setting: Setting, request: _native.Request, *tensors: Any) -> tuple[Tensor, Tensor]:
        batch, heads_first = Batch._make(tensors), setting.heads_first
        lse = allocate_lse(batch.q, heads_first)
        out = launch(batch, setting.options, request, reused_offsets, setting.allocate, lse, heads_first)
        save(ctx, batch, setting, out, lse)
        return out, lse

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        return None, None, *differentiate(ctx, Batch._make(ctx.needs_input_grad[2:]), *gradients)
