"""Registers `torch.ops.headroom.attend` and `torch.ops.headroom.attend_heads_first`.

`headroom.attend` imports this module when it first meets a tensor. Import it yourself before loading an
exported program that holds them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from headroom import _native
from headroom._arrays.frameworks import refuse_captured_check
from headroom._arrays.tracers import (
    is_intercepted,
    is_virtual,
    refuse_gradients,
    refuse_symbols,
    require_memory,
    resolved,
)
from headroom._attention.arrays import Batch
from headroom._attention.options import Options
from headroom._attention.padded import Scoring, attend_heads_first, broadcast
from headroom._errors import InputError
from headroom._request import Place, Progress, make_request, requesting

__all__: list[str] = []

_to_dlpack: Callable[[Tensor], Any] = torch.to_dlpack  # type: ignore[attr-defined, unused-ignore]


def _public_current_stream(index: int) -> int:
    return torch.cuda.current_stream(index).cuda_stream


# What Inductor and Triton call. The public way builds a Stream object, which costs as much as the launch.
_current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_current_stream)


def _export_heads(tensor: Tensor) -> Any:
    if tensor.is_neg() or tensor._is_zerotensor():
        tensor = resolved(torch, tensor)
    return _to_dlpack(tensor if tensor.is_contiguous() or tensor.stride(-1) == 1 else tensor.contiguous())


def _export_offsets(offsets: Tensor | None, q: Tensor) -> Any:
    if offsets is None:
        return None
    if offsets.is_neg() or offsets._is_zerotensor():
        offsets = resolved(torch, offsets)
    if offsets.is_cuda:
        if offsets.dtype is torch.int64:
            offsets = offsets.int()
        return _to_dlpack(offsets.contiguous())
    if q.is_cuda and torch.cuda.is_current_stream_capturing():
        raise InputError("in a CUDA graph offsets and lengths must be tensors on the GPU")
    return _to_dlpack(offsets)


def _allocate_out(q: Tensor) -> Tensor:
    return torch.empty_like(q, memory_format=torch.contiguous_format)


def _allocate_lse(q: Tensor) -> Tensor:
    if q.ndim != 3:
        raise InputError(f"q must be [tokens, heads, dim], but has {q.ndim} axes")
    tokens, heads, _ = q.shape
    return torch.empty(heads, tokens, dtype=torch.float32, device=q.device)


def _launch(batch: Batch, lse: Tensor | None, request: _native.Request, options: Options) -> Tensor:
    q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k = batch
    if options.check:
        refuse_captured_check(q)
    try:
        inputs = (
            _export_heads(q),
            _export_heads(k),
            _export_heads(v),
            _export_offsets(cu_seqlens_q, q),
            _export_offsets(cu_seqlens_k, q),
            _export_offsets(seqlens_q, q),
            _export_offsets(seqlens_k, q),
        )
    except (BufferError, RuntimeError):  # The cause is sought only now, so that a good call pays nothing.
        for tensor in batch:
            if tensor is not None:
                require_memory(torch, tensor)
        raise
    out = _allocate_out(q)
    _native.attend(*inputs, _to_dlpack(out), None if lse is None else _to_dlpack(lse), request, options)
    return out


def _silent_request(q: Tensor, device: str, threads: int) -> _native.Request:
    if q.is_cuda:
        return make_request(device, threads, _current_stream(q.get_device()), None)
    place = Place.for_host_input(device)
    return make_request(place.device, threads, place.stream, None)


@torch.library.custom_op("headroom::attend", mutates_args=())
def _attend_op(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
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
) -> tuple[Tensor, Tensor]:
    batch = Batch(q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k)
    options = Options(causal, scale, (window_left, window_right), softcap, pads_left, portable, check)
    lse = _allocate_lse(q)
    return _launch(batch, lse, _silent_request(q, device, threads), options), lse


def _refuse_stray_meta(q: Tensor, *arguments: object) -> None:
    """One meta tensor sends a call to the op's description, whose output beside a real q is never written."""
    if q.device.type != "meta" and any(isinstance(x, Tensor) and x.device.type == "meta" for x in arguments):
        raise InputError(f"q is on {q.device}, but another argument is a meta tensor")


@_attend_op.register_fake
def _describe_outputs(q: Tensor, *arguments: Any, **options: Any) -> tuple[Tensor, Tensor]:
    _refuse_stray_meta(q, *arguments, *options.values())
    return _allocate_out(q), _allocate_lse(q)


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
) -> Tensor:
    scoring = Scoring(scale=scale, softcap=softcap)
    return attend_heads_first(q, k, v, mask, causal, scoring, enable_gqa).contiguous()


@_heads_first_op.register_fake
def _describe_heads_first(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *options: Any) -> Tensor:
    _refuse_stray_meta(q, k, v, mask)
    shape = broadcast(q, k, v, enable_gqa=options[-1])[0].shape
    return q.new_empty(shape[-max(q.ndim, k.ndim, v.ndim) :])


def _attend_heads_first(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
    softcap: float | None,
    enable_gqa: bool,
) -> Tensor:
    """A trace holds it as one op, which reads the mask and the layouts anew in each run.

    `torch.compile` needs none: it guards on layouts, and leaves the mask out of its graphs, which must not
    wait for the GPU.
    """
    tensors = (q, k, v) if mask is None else (q, k, v, mask)
    refuse_gradients(torch, *tensors)
    if not torch.compiler.is_dynamo_compiling():
        # Such as PyTorch's CausalBias, whose memory is not the mask that it stands for.
        if (
            mask is not None
            and type(mask) not in (Tensor, torch.nn.Parameter)
            and not is_virtual(torch, mask)
        ):
            raise InputError(f"attn_mask must be a plain tensor: {type(mask).__name__} is not supported")
        if is_intercepted(torch) or any(is_virtual(torch, tensor) for tensor in tensors):
            out: Tensor = _heads_first_op(q, k, v, mask, causal, scale, softcap, enable_gqa)
            return out
    return attend_heads_first(q, k, v, mask, causal, Scoring(scale=scale, softcap=softcap), enable_gqa)


def _as_tensor(offsets: Any) -> Tensor | None:
    if offsets is None or isinstance(offsets, Tensor):
        return offsets
    if not isinstance(offsets, (list, tuple)):
        refuse_symbols(offsets)
        # Through a list, for which another library waits on its own stream.
        offsets = offsets.tolist() if hasattr(offsets, "tolist") else offsets
    elif (_is_traced() or set(map(type, offsets)) != {int}) and any(isinstance(x, Tensor) for x in offsets):
        # `torch.tensor` would copy their present values into a trace.
        return torch.stack([torch.as_tensor(x, device="cpu").reshape(()) for x in offsets])
    return torch.tensor(offsets, device="cpu")


def _is_traced() -> bool:
    return torch.compiler.is_compiling() or is_intercepted(torch)


def _attend(
    batch: Batch, options: Options, return_lse: bool, device: str, threads: int, progress: Progress
) -> tuple[Any, Any | None]:
    q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k = batch
    plain = (
        type(q) is type(k) is type(v) is type(cu_seqlens_q) is type(cu_seqlens_k) is Tensor
        and (seqlens_q is None or type(seqlens_q) is Tensor)
        and (seqlens_k is None or type(seqlens_k) is Tensor)
    )
    if not plain:
        if not (isinstance(k, Tensor) and isinstance(v, Tensor)):
            refuse_symbols(k, v)
            raise TypeError("q is a PyTorch tensor, so k and v must be too")
        batch = Batch(q, k, v, *map(_as_tensor, batch[3:]))
        plain = all(x is None or type(x) is Tensor for x in batch)
    refuse_gradients(torch, q, k, v)
    # Unless something traces or intercepts the call, the dispatcher would only cost time.
    if not plain or q.is_meta or _is_traced():
        causal, scale, window, *others = options
        out, lse = torch.ops.headroom.attend.default(*batch, causal, scale, *window, *others, device, threads)
        return out, lse
    lse = _allocate_lse(q) if return_lse else None
    if q.is_cuda:
        return _launch(batch, lse, _silent_request(q, device, threads), options), lse
    with requesting("attending", Place.for_host_input(device), threads, progress) as request:
        return _launch(batch, lse, request, options), lse
