"""Attention on PyTorch's batches of equal length, in whatever order their axes lie in memory."""

import math
from typing import TypedDict

import torch
from torch import Tensor
from torch.nn import functional

from headroom._arrays.frameworks import refuse_capture
from headroom._arrays.tracers import is_intercepted, is_lazy, is_virtual, resolved
from headroom._attention.attend import always_equal, attend, even_offsets, require_padded
from headroom._attention.masks import Band, read_mask
from headroom._attention.options import Window
from headroom._errors import InputError

_MOST_TOKENS = 2_000_000_000


class Scoring(TypedDict):
    scale: float | None
    softcap: float | None


def own_device(q: Tensor) -> str:
    """As in PyTorch, tensors in host memory are not sent to a GPU."""
    return "auto" if q.is_cuda else "cpu"


def autocast(*tensors: Tensor) -> tuple[Tensor, ...]:
    kind = tensors[0].device.type
    if kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind):
        lower = torch.get_autocast_dtype(kind)
        return tuple(x.to(lower) if x.is_floating_point() and x.itemsize < 8 else x for x in tensors)
    return tensors


def _pitch_in_place(k: Tensor, v: Tensor) -> int | None:
    """How many token strides apart the sequences start, if they can be read so and do not simply adjoin."""
    if torch.compiler.is_compiling() or is_intercepted(torch):  # A trace may be run on another layout.
        return None
    if k.shape[0] < 2 or k.numel() == 0 or 0 in (k.stride(1), v.stride(1)):
        return None
    pitch = k.stride(0) // k.stride(1)
    fits = all(x.stride(0) == pitch * x.stride(1) and x.stride(3) == 1 for x in (k, v))
    if not (fits and k.shape[1] < pitch <= _MOST_TOKENS // k.shape[0]):
        return None
    return None if any(is_lazy(x) or is_virtual(torch, x) for x in (k, v)) else pitch


def _flatten_keys(k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, int]:
    """k and v as [tokens, heads, dim], and how many tokens apart their sequences start.

    A cache that is [batch, heads, length, dim] in memory, or is partly filled, is not copied: what lies
    between two of its sequences passes for padding.
    """
    sequences, length, heads, dim = k.shape
    if (pitch := _pitch_in_place(k, v)) is None:
        return k.flatten(0, 1), v.flatten(0, 1), length
    shape = (sequences - 1) * pitch + length, heads, dim
    return k.as_strided(shape, k.stride()[1:]), v.as_strided(shape, v.stride()[1:]), pitch


def attend_whole(q: Tensor, k: Tensor, v: Tensor, window: Window, scoring: Scoring) -> tuple[Tensor, Tensor]:
    """[batch, length, heads, dim] without padding. Returns `out` and `lse`."""
    require_padded(q, k, v)
    sequences, queries, heads, _ = q.shape
    keys = k.shape[1]
    k, v, pitch = _flatten_keys(k, v)
    cu_seqlens_q, seqlens_k = even_offsets(sequences, queries, q), None
    cu_seqlens_k = cu_seqlens_q if always_equal(pitch, queries) else even_offsets(sequences, pitch, q)
    if pitch != keys:
        cu_seqlens_k, seqlens_k = cu_seqlens_k.clamp(max=len(k)), cu_seqlens_k.new_full((sequences,), keys)
    out, lse = attend(
        q.flatten(0, 1),
        k,
        v,
        cu_seqlens_q,
        cu_seqlens_k,
        seqlens_k=seqlens_k,
        window=window,
        return_lse=True,
        device=own_device(q),
        progress=False,
        **scoring,
    )
    return out.view(q.shape), lse.view(heads, sequences, queries).transpose(0, 1)


def refuse_captured_mask(like: Tensor) -> None:
    refuse_capture(like, "no mask can be read: give headroom.attend the lengths, as tensors on the GPU")


@torch.compiler.disable  # type: ignore[untyped-decorator, unused-ignore]
def attend_bands(q: Tensor, k: Tensor, v: Tensor, bands: list[Band], scoring: Scoring) -> Tensor:
    """[batch, length, heads, dim] under a mask. No two bands share a query, so their outputs add up."""
    require_padded(q, k, v)
    refuse_captured_mask(q)
    flat_q, (k, v, pitch) = q.flatten(0, 1), _flatten_keys(k, v)
    sequences, queries, heads, dim = q.shape
    outs = []
    for band in bands:
        rows = queries + band.overhang
        cu_seqlens_q, seqlens_q = band.queries.as_left_padded(rows, q.device)
        cu_seqlens_k, seqlens_k = band.keys.as_left_padded(pitch, q.device)
        out = attend(
            functional.pad(q, (0, 0, 0, 0, 0, band.overhang)).flatten(0, 1) if band.overhang else flat_q,
            k,
            v,
            cu_seqlens_q,
            cu_seqlens_k,
            seqlens_q=seqlens_q,
            seqlens_k=seqlens_k,
            pads_left=True,
            window=band.window,
            device=own_device(q),
            progress=False,
            **scoring,
        )
        outs.append(out.view(sequences, rows, heads, dim)[:, :queries])
    return sum(outs[1:], outs[0])


def _fill_lowest_rows(out: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scoring: Scoring) -> None:
    """Serves the queries whose mask is nowhere above the type's lowest number. All are heads first.

    That number is finite, so such a query sees the keys that have it. It swallows their scores, which leaves
    the mean of their values. Only FP16's is too small for that in PyTorch's kernels, which add in FP32.
    The keys need not adjoin, so these rows are left to PyTorch.
    """
    lowest = torch.finfo(mask.dtype).min
    chosen = (mask.amax(-1, keepdim=True) == lowest).expand(-1, -1, q.shape[2], -1)
    if not (found := chosen.any(0).any(0)[:, 0].nonzero()[:, 0].tolist()):
        return
    rows = slice(found[0], found[-1] + 1)
    seen = (mask.expand(-1, -1, q.shape[2], k.shape[2])[:, :, rows] == lowest).to(q.device)
    keeps_scores = mask.dtype is torch.float16 and not scoring["softcap"]
    q = q[:, :, rows].contiguous() if keeps_scores else q.new_zeros(q[:, :, rows].shape)
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    # Not by its public name, which callers may have pointed at Headroom.
    filled = torch.ops.aten.scaled_dot_product_attention(q, k, v, seen.contiguous(), scale=scoring["scale"])
    out[:, :, rows] = torch.where(chosen[:, :, rows].to(q.device), filled, out[:, :, rows])


@torch.compiler.disable  # type: ignore[untyped-decorator, unused-ignore]
def _attend_masked(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scoring: Scoring) -> Tensor:
    """Takes [..., heads, length, dim], and returns it with one batch axis."""
    refuse_captured_mask(q)
    batch, axes = q.shape[:-3], q.ndim
    bands = read_mask(mask, (*q.shape[:-1], k.shape[-2]), "attn_mask")
    q, k, v = (x.flatten(0, -4) for x in (q, k, v))
    out: Tensor = attend_bands(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), bands, scoring)
    out = out.transpose(1, 2)
    if mask.is_floating_point():
        mask = resolved(torch, mask)[(None,) * (axes - mask.ndim)]
        if axes > 4:
            mask = mask.expand(*batch, *mask.shape[-3:]).flatten(0, -4)
        _fill_lowest_rows(out, q, k, v, mask, scoring)
    return out


def broadcast(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> tuple[Tensor, ...]:
    """Gives the three, each [..., heads, length, dim], the same batch axes: at least one."""
    axes = max(q.ndim, k.ndim, v.ndim, 4)
    q, k, v = (x[(None,) * (axes - x.ndim)] for x in (q, k, v))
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


def attend_heads_first(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scoring: Scoring, enable_gqa: bool
) -> Tensor:
    """[..., heads, length, dim], by the rules of PyTorch's `scaled_dot_product_attention`."""
    axes = max(q.ndim, k.ndim, v.ndim)
    q, k, v = broadcast(q, k, v, enable_gqa)
    shape, queries, keys = q.shape, q.shape[-2], k.shape[-2]
    if mask is not None and math.prod(shape[:-1]) * keys > 0:
        return torch.reshape(_attend_masked(q, k, v, mask, scoring), shape[-axes:])
    q, k, v = (x.flatten(0, -4) for x in (q, k, v))
    if q.shape[1] == k.shape[1] == v.shape[1] and all(x.is_contiguous() for x in (q, k, v)):
        q, k, v = (x.flatten(0, 1).unsqueeze(1) for x in (q, k, v))  # Each head is a sequence: no copy.
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if causal:  # Aligned at the top left: query i sees the keys up to i.
        out, _ = attend_whole(q, k[:, :queries], v[:, :queries], (-1, max(queries - keys, 0)), scoring)
    else:
        out, _ = attend_whole(q, k, v, (-1, -1), scoring)
    return torch.reshape(out.transpose(1, 2), shape[-axes:])
