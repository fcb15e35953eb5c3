"""Hands PyTorch's tensors to the extension. All of it is on the path of a warm call, so it does little."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from headroom import _native
from headroom._arrays.frameworks import refuse_captured_check
from headroom._arrays.tracers import require_memory, resolved
from headroom._attention.batch import Batch, Gradients, lse_shape
from headroom._attention.options import Options
from headroom._errors import InputError
from headroom._request import Place, make_request

_to_dlpack: Callable[[Tensor], Any] = torch.to_dlpack  # type: ignore[attr-defined, unused-ignore]
_PLAIN = (Tensor, torch.nn.Parameter, type(None))


def is_plain(tensor: object) -> bool:
    """It is absent, or of no subclass that could give PyTorch's functions another meaning."""
    return type(tensor) in _PLAIN


def _public_current_stream(index: int) -> int:
    return torch.cuda.current_stream(index).cuda_stream


# What Inductor and Triton call. The public way builds a Stream object, which costs as much as the launch.
current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_current_stream)


def export_rows(tensor: Tensor) -> Any:
    if tensor.is_neg() or tensor._is_zerotensor():
        tensor = resolved(torch, tensor)
    return _to_dlpack(tensor if tensor.is_contiguous() or tensor.stride(-1) == 1 else tensor.contiguous())


def _export_indices(indices: Tensor, q: Tensor) -> Any:
    if indices.is_neg() or indices._is_zerotensor():
        indices = resolved(torch, indices)
    if indices.is_cuda:
        if indices.dtype is torch.int64:
            indices = indices.int()
        return _to_dlpack(indices.contiguous())
    if q.is_cuda and torch.cuda.is_current_stream_capturing():
        raise InputError("in a CUDA graph offsets, lengths and pages must be tensors on the GPU")
    return _to_dlpack(indices)


def _export_mask(mask: Tensor) -> Any:
    if mask.is_neg() or mask._is_zerotensor():
        mask = resolved(torch, mask)
    return _to_dlpack(mask.float() if mask.dtype is torch.float64 else mask)


def _export_factors(factors: Tensor) -> Any:
    return export_rows(factors.float().contiguous())


def _new_offsets(sequences: int, length: int, gpu: int, _stream: int = 0) -> Tensor:
    return torch.arange(0, sequences * length + 1, length, dtype=torch.int32, device=f"cuda:{gpu}")


# For one stream each, so that no use comes before the making, or after the memory has gone to another tensor.
_kept_offsets = functools.lru_cache(maxsize=256)(_new_offsets)


def fresh_offsets(sequences: int, length: int, gpu: int) -> object:
    """For work that may end up in a CUDA graph, which must own all that it reads."""
    return _to_dlpack(_new_offsets(sequences, length, gpu))


def reused_offsets(sequences: int, length: int, gpu: int) -> object:
    if torch.cuda.is_current_stream_capturing():
        return fresh_offsets(sequences, length, gpu)
    return _to_dlpack(_kept_offsets(sequences, length, gpu, current_stream(gpu)))


EvenOffsets = Callable[[int, int, int], object]


def allocate_out(q: Tensor, v: Tensor) -> Tensor:
    if q.ndim and v.ndim and q.size(-1) == v.size(-1):  # The quicker way.
        return torch.empty_like(q, memory_format=torch.contiguous_format)
    return q.new_empty((*q.shape[:-1], *v.shape[-1:]))


def allocate_lse(q: Tensor, heads_first: bool = False) -> Tensor:
    return q.new_empty(lse_shape(q, heads_first), dtype=torch.float32)


def silent_request(q: Tensor, device: str, threads: int) -> _native.Request:
    if q.is_cuda:
        return make_request(device, threads, current_stream(q.get_device()), None)
    place = Place.for_host_input(device)
    return make_request(place.device, threads, place.stream, None)


def _export_batch(batch: Batch) -> tuple[Any, ...]:
    q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k, block_table, mask, slopes, sinks, offset = (
        batch
    )
    if cu_seqlens_k is cu_seqlens_q and block_table is None:
        cu_seqlens_k = None  # The extension then takes the queries', which saves an export.
    try:
        return (
            export_rows(q),
            export_rows(k),
            export_rows(v),
            None if cu_seqlens_q is None else _export_indices(cu_seqlens_q, q),
            None if cu_seqlens_k is None else _export_indices(cu_seqlens_k, q),
            None if seqlens_q is None else _export_indices(seqlens_q, q),
            None if seqlens_k is None else _export_indices(seqlens_k, q),
            None if block_table is None else _export_indices(block_table, q),
            None if mask is None else _export_mask(mask),
            None if slopes is None else _export_factors(slopes),
            None if sinks is None else _export_factors(sinks),
            None if offset is None else _to_dlpack(offset),
        )
    except (BufferError, RuntimeError):  # The cause is sought only now, so that a good call pays nothing.
        for tensor in batch:
            if tensor is not None:
                require_memory(torch, tensor)
        raise


def launch(
    batch: Batch,
    options: Options,
    request: _native.Request,
    even_offsets: EvenOffsets,
    allocate: Callable[[Tensor, Tensor], Tensor] = allocate_out,
    lse: Tensor | None = None,
    heads_first: bool = False,
) -> Tensor:
    """With `heads_first`, q, k, v and the output are [batch, heads, length, dim]."""
    if options.check:
        refuse_captured_check(batch.q)
    inputs = _export_batch(batch)
    out = allocate(batch.q, batch.v)
    _native.attend(
        request,
        options,
        heads_first,
        even_offsets,
        inputs,
        _to_dlpack(out),
        None if lse is None else _to_dlpack(lse),
    )
    return out


def launch_backward(
    batch: Batch,
    outputs: tuple[Tensor, Tensor, Tensor, Tensor | None],
    gradients: Gradients,
    options: Options,
    request: _native.Request,
    even_offsets: EvenOffsets,
    heads_first: bool,
) -> None:
    """`outputs` are out, lse and their gradients."""
    out, lse, d_out, d_lse = outputs
    exported: list[Any] = [None if gradient is None else _to_dlpack(gradient) for gradient in gradients]
    _native.attend_backward(
        request,
        options,
        heads_first,
        even_offsets,
        _export_batch(batch),
        export_rows(out),
        _export_factors(lse),
        # The gradient of a sum has strides of 0, which would take the portable kernel.
        export_rows(d_out.contiguous() if 0 in d_out.stride() else d_out),
        None if d_lse is None else _export_factors(d_lse),
        *exported,
    )
