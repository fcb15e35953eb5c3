"""Registers `torch.ops.headroom.attend` and `torch.ops.headroom.attend_heads_first`.

`headroom.attend` imports this module when it first meets a tensor. Import it yourself before loading an
exported program that holds them. Such programs name the ops' arguments by position, so new ones go last.
"""

from typing import Any

import torch
from torch import Tensor

from headroom._arrays.frameworks import framework_of
from headroom._arrays.tracers import is_intercepted, refuse_gradients, refuse_symbols
from headroom._attention import heads_first
from headroom._attention.batch import Batch
from headroom._attention.options import Options, options_of
from headroom._attention.tensors import (
    allocate_lse,
    allocate_out,
    fresh_offsets,
    launch,
    reused_offsets,
    silent_request,
)
from headroom._errors import InputError
from headroom._request import Place, Progress, requesting

__all__: list[str] = []

# The types of the arguments that the extension can read as they are.
_PLAIN = frozenset((Tensor, torch.nn.Parameter, type(None)))


@torch.library.custom_op("headroom::attend", mutates_args=())
def _attend_op(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    seqlens_q: Tensor | None = None,
    seqlens_k: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
    window_left: int = -1,
    window_right: int = -1,
    softcap: float = 0.0,
    pads_left: bool = False,
    portable: bool = False,
    check: bool = False,
    device: str = "auto",
    threads: int = 0,
    block_table: Tensor | None = None,
    mask: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    batch = Batch(
        q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k, block_table, mask, alibi_slopes, sinks
    )
    options = Options(causal, scale, (window_left, window_right), softcap, pads_left, portable, check)
    lse = allocate_lse(q)
    return launch(batch, options, silent_request(q, device, threads), fresh_offsets, lse=lse), lse


def _refuse_stray_meta(q: Tensor, *arguments: object) -> None:
    """One meta tensor sends a call to the op's description, whose output beside a real q is never written."""
    if q.device.type != "meta" and any(isinstance(x, Tensor) and x.device.type == "meta" for x in arguments):
        raise InputError(f"q is on {q.device}, but another argument is a meta tensor")


@_attend_op.register_fake
def _describe_outputs(q: Tensor, k: Tensor, v: Tensor, *others: Any, **options: Any) -> tuple[Tensor, Tensor]:
    _refuse_stray_meta(q, k, v, *others, *options.values())
    return q.new_empty((*q.shape[:-1], *v.shape[-1:])), allocate_lse(q)


@torch.library.custom_op("headroom::attend_heads_first", mutates_args=())
def _heads_first_op(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
    softcap: float | None,
    enable_gqa: bool,
    bottom_right: bool = False,
    tokens_first: bool = False,
) -> Tensor:
    """A trace relies on the output's layout, so an argument fixes that, whatever q's is in a later run."""
    allocate = heads_first.allocate_tokens_first if tokens_first else allocate_out
    options, top_left = options_of(causal, scale, None, softcap), causal and not bottom_right
    return heads_first.attend_heads_first(
        q, k, v, mask, options, top_left, enable_gqa, fresh_offsets, allocate
    )


@_heads_first_op.register_fake
def _describe_heads_first(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
    softcap: float | None,
    enable_gqa: bool,
    bottom_right: bool = False,
    tokens_first: bool = False,
) -> Tensor:
    _refuse_stray_meta(q, k, v, mask)
    if tokens_first:
        return heads_first.allocate_tokens_first(heads_first.broadcast(q, k, v, enable_gqa)[0], v)
    return q.new_empty(heads_first.output_shape(q, k, v, enable_gqa))


def _is_traced() -> bool:
    return torch.compiler.is_compiling() or is_intercepted(torch)


def _attend_heads_first(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None, enable_gqa: bool
) -> Tensor:
    bottom_right = False
    if mask is not None and heads_first.is_causal_bias(mask):
        mask, causal, bottom_right = None, True, heads_first.is_bottom_right(mask, q, k)
    if (dtype := heads_first.autocast_type(q)) is not None:
        q, k, v = (heads_first.lowered(x, dtype) for x in (q, k, v))
        if mask is not None and mask.dtype is torch.float32:
            mask = mask.to(dtype)  # As in PyTorch, its lowest number then rounds to -inf.
    refuse_gradients(torch, q, k, v, mask)
    # Unless something traces or intercepts the call, the dispatcher would only cost time.
    if _is_traced() or q.is_meta or not _PLAIN.issuperset((type(q), type(k), type(v), type(mask))):
        tokens_first = heads_first.is_tokens_first(q) and max(k.ndim, v.ndim) <= 4
        out: Tensor = torch.ops.headroom.attend_heads_first.default(
            q, k, v, mask, causal, scale, None, enable_gqa, bottom_right, tokens_first
        )
        return out
    options, top_left = options_of(causal, scale), causal and not bottom_right
    return heads_first.attend_heads_first(
        q, k, v, mask, options, top_left, enable_gqa, reused_offsets, heads_first.allocate_like
    )


def _indices_as_tensor(indices: Any) -> Tensor | None:
    if indices is None or isinstance(indices, Tensor):
        return indices
    if not isinstance(indices, (list, tuple)):
        refuse_symbols(indices)
        # Through a list, for which another library waits on its own stream.
        indices = indices.tolist() if hasattr(indices, "tolist") else indices
    elif (_is_traced() or set(map(type, indices)) != {int}) and any(isinstance(x, Tensor) for x in indices):
        # `torch.tensor` would copy their present values into a trace.
        return torch.stack([torch.as_tensor(x, device="cpu").squeeze() for x in indices])
    return torch.tensor(indices, device="cpu")


def _scores_as_tensor(values: Any, q: Tensor) -> Tensor | None:
    """A mask, slopes or sinks."""
    if values is None or isinstance(values, Tensor):
        if values is not None and heads_first.is_causal_bias(values):
            raise InputError("a CausalBias is for scaled_dot_product_attention: here, pass causal=True")
        return values
    if (
        isinstance(values, (list, tuple))
        and _is_traced()
        and all(isinstance(x, (int, float)) for x in values)
    ):
        return torch.tensor(values, device=q.device)
    tensor: Tensor = framework_of(q).adopt(values, q)
    return tensor


def _attend(
    batch: Batch, options: Options, return_lse: bool, device: str, threads: int, progress: Progress
) -> tuple[Any, Any | None]:
    traced = _is_traced()
    plain = not traced and _PLAIN.issuperset(map(type, batch))
    q, k, v = batch[:3]
    if not plain or k is None or v is None:
        if not (isinstance(k, Tensor) and isinstance(v, Tensor)):
            refuse_symbols(k, v)
            raise TypeError("q is a PyTorch tensor, so k and v must be too")
        indices, scores = map(_indices_as_tensor, batch[3:8]), (_scores_as_tensor(x, q) for x in batch[8:])
        batch = Batch(q, k, v, *indices, *scores)
        plain = not traced and _PLAIN.issuperset(map(type, batch))
    refuse_gradients(torch, q, k, v, *batch[8:])
    if not plain or q.is_meta:
        causal, scale, window, *others = options
        out, lse = torch.ops.headroom.attend.default(
            *batch[:7], causal, scale, *window, *others, device, threads, *batch[7:]
        )
        return out, lse
    lse = allocate_lse(q) if return_lse else None
    if q.is_cuda or progress is False:
        return launch(
            batch, options, silent_request(q, device, threads), reused_offsets, allocate_out, lse
        ), lse
    with requesting("attending", Place.for_host_input(device), threads, progress) as request:
        return launch(batch, options, request, reused_offsets, allocate_out, lse), lse
