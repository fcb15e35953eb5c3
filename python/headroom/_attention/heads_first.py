"""The rules of PyTorch's `scaled_dot_product_attention`, for tensors of [..., heads, length, dim]."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from headroom._attention.batch import Batch
from headroom._attention.options import Options
from headroom._attention.tensors import EvenOffsets, allocate_out, launch, silent_request
from headroom._errors import InputError


def autocast_type(like: Tensor) -> torch.dtype | None:
    kind = "cuda" if like.is_cuda else "cpu" if like.is_cpu else None
    return torch.get_autocast_dtype(kind) if kind and torch.is_autocast_enabled(kind) else None


def lowered(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """What autocast makes of it."""
    return tensor.to(dtype) if tensor.is_floating_point() and tensor.itemsize < 8 else tensor


def is_causal_bias(mask: Any) -> bool:
    """Such a mask's memory is not what it stands for."""
    bias = sys.modules.get("torch.nn.attention.bias")
    return bias is not None and isinstance(mask, bias.CausalBias)


def is_bottom_right(bias: Any, q: Tensor, k: Tensor) -> bool:
    sizes = [bias.seq_len_q, bias.seq_len_kv]
    if bias.variant.name == "UPPER_LEFT" or sizes[0] == sizes[1]:
        return False
    if sizes != [*q.shape[-2:-1], *k.shape[-2:-1]]:
        raise InputError(f"attn_mask is {sizes}, but query is {list(q.shape)} and key {list(k.shape)}")
    return True


def broadcast(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> tuple[Tensor, ...]:
    """Gives the three the same batch axes: at least one."""
    if min(q.ndim, k.ndim, v.ndim) < 2:
        raise InputError("query, key and value must be [..., length, dim]")
    axes = max(q.ndim, k.ndim, v.ndim, 4)
    q, k, v = (x if x.ndim == axes else x[(None,) * (axes - x.ndim)] for x in (q, k, v))
    grouped = enable_gqa or k.shape[-3] == v.shape[-3] == 1
    own = -3 if grouped else -2
    if q.shape[:own] == k.shape[:own] == v.shape[:own]:
        return q, k, v
    try:
        shared = torch.broadcast_shapes(*(x.shape[:own] for x in (q, k, v)))  # type: ignore[no-untyped-call, unused-ignore]
    except RuntimeError:
        shapes = f"query {list(q.shape)}, key {list(k.shape)} and value {list(v.shape)}"
        raise InputError(f"{shapes} do not broadcast; fewer key heads need enable_gqa=True") from None
    return tuple(x.expand(*shared, *x.shape[own:]) for x in (q, k, v))


def output_shape(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> tuple[int, ...]:
    return (*broadcast(q, k, v, enable_gqa)[0].shape[:-1], v.shape[-1])[-max(q.ndim, k.ndim, v.ndim) :]


def is_tokens_first(q: Tensor) -> bool:
    """Whether it is [batch, length, heads, dim] in memory, as the output of a projection is."""
    return q.ndim == 4 and bool(q.stride(1) < q.stride(2))


def allocate_tokens_first(q: Tensor, v: Tensor) -> Tensor:
    sequences, heads, queries, _ = q.shape
    dim = v.size(-1)  # Not a view, which autograd would not let the caller change in place.
    return q.new_empty_strided((sequences, heads, queries, dim), (queries * heads * dim, dim, heads * dim, 1))


def allocate_like(q: Tensor, v: Tensor) -> Tensor:
    """In the queries' order, as in PyTorch, so that the caller's next transpose and reshape copy nothing."""
    if q.size(-1) == v.size(-1) and (out := torch.empty_like(q)).stride(-1) == 1:
        return out
    return allocate_tokens_first(q, v) if is_tokens_first(q) else allocate_out(q, v)


def _with_one_batch_axis(mask: Tensor, batch: tuple[int, ...]) -> Tensor:
    if mask.ndim <= 3 or len(batch) == 1:
        return mask
    if mask.ndim > len(batch) + 3 or any(
        own not in (1, size) for own, size in zip(mask.shape[-4::-1], batch[::-1], strict=False)
    ):
        raise InputError(f"attn_mask is {list(mask.shape)}, which does not broadcast to a batch of {batch}")
    return mask.expand(*batch, *mask.shape[-3:]).flatten(0, -4)


def as_batch(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: Options, top_left: bool, enable_gqa: bool
) -> tuple[Batch, Options, tuple[int, ...] | None]:
    """The call on four axes, and the output's shape if it has others.

    With `top_left`, query i sees the keys up to i.
    """
    q_shape, k_shape, v_shape, shape = q.shape, k.shape, v.shape, None
    if not (
        len(q_shape) == len(k_shape) == len(v_shape) == 4
        and q_shape[0] == k_shape[0] == v_shape[0]
        and (enable_gqa or q_shape[1] == k_shape[1] == v_shape[1])
    ):
        shape = output_shape(q, k, v, enable_gqa)
        q, k, v = broadcast(q, k, v, enable_gqa)
        mask = None if mask is None else _with_one_batch_axis(mask, tuple(q.shape[:-3]))
        q, k, v = (x.flatten(0, -4) for x in (q, k, v))
    if k_shape[:-1] != v_shape[:-1] and k.shape[:-1] != v.shape[:-1]:
        raise InputError(f"key is {list(k_shape)} and value {list(v_shape)}: their heads or lengths differ")
    if top_left and (surplus := q_shape[-2] - k_shape[-2]):
        if surplus > 0:
            options = options._replace(causal=False, window=(-1, surplus))
        else:
            k, v = k[:, :, :surplus], v[:, :, :surplus]
    return Batch(q, k, v, mask=mask), options, None if shape is None or len(shape) == 4 else shape


def device_for(q: Tensor) -> str:
    """As in PyTorch, tensors in host memory are not sent to a GPU."""
    return "auto" if q.is_cuda else "cpu"


def attend_heads_first(
    batch: Batch,
    options: Options,
    shape: tuple[int, ...] | None,
    even_offsets: EvenOffsets,
    allocate: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """It takes what `as_batch` returns."""
    request = silent_request(batch.q, device_for(batch.q), 0)
    out = launch(batch, options, request, even_offsets, allocate, None, True)
    return out if shape is None else out.view(shape)
