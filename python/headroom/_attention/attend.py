import sys
from typing import Any, Literal, TypeVar, overload

import numpy as np

from headroom._arrays.frameworks import Array, framework_of
from headroom._arrays.tracers import refuse_symbols
from headroom._attention.arrays import Batch, attend_arrays
from headroom._attention.options import LARGEST_INT, Window, options_of
from headroom._errors import InputError
from headroom._lanes import Lane, visiting
from headroom._request import Progress

_Tensor = TypeVar("_Tensor")


@overload
def attend(
    q: _Tensor,
    k: _Tensor,
    v: _Tensor,
    cu_seqlens_q: Array | None = ...,
    cu_seqlens_k: Array | None = ...,
    *,
    seqlens_q: Array | None = ...,
    seqlens_k: Array | None = ...,
    pads_left: bool = ...,
    causal: bool = ...,
    scale: float | None = ...,
    window: Window | None = ...,
    softcap: float | None = ...,
    portable: bool = ...,
    return_lse: Literal[False] = ...,
    check: bool = ...,
    device: str = ...,
    lane: Lane | None = ...,
    threads: int = ...,
    progress: Progress = ...,
) -> _Tensor: ...
@overload
def attend(
    q: _Tensor,
    k: _Tensor,
    v: _Tensor,
    cu_seqlens_q: Array | None = ...,
    cu_seqlens_k: Array | None = ...,
    *,
    seqlens_q: Array | None = ...,
    seqlens_k: Array | None = ...,
    pads_left: bool = ...,
    causal: bool = ...,
    scale: float | None = ...,
    window: Window | None = ...,
    softcap: float | None = ...,
    portable: bool = ...,
    return_lse: Literal[True],
    check: bool = ...,
    device: str = ...,
    lane: Lane | None = ...,
    threads: int = ...,
    progress: Progress = ...,
) -> tuple[_Tensor, _Tensor]: ...
def attend(
    q: Array,
    k: Array,
    v: Array,
    cu_seqlens_q: Array | None = None,
    cu_seqlens_k: Array | None = None,
    *,
    seqlens_q: Array | None = None,
    seqlens_k: Array | None = None,
    pads_left: bool = False,
    causal: bool = False,
    scale: float | None = None,
    window: Window | None = None,
    softcap: float | None = None,
    portable: bool = False,
    return_lse: bool = False,
    check: bool = False,
    device: str = "auto",
    lane: Lane | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> Any:
    """softmax(scale * q @ k.T + mask) @ v on a packed or padded batch. There is no backward pass.

    On a GPU the call queues one kernel on the current stream, and neither waits nor checks unless asked.

    Args:
        q: [tokens, heads, dim], in bfloat16 or float16; on the CPU also float32. Without offsets, q, k and v
            are padded: [batch, length, heads, dim].
        k, v: [key tokens, key heads, dim]. With fewer heads than q, neighbouring query heads share one.
        cu_seqlens_q: Sequence i is the tokens from offset i up to offset i + 1. The first is 0.
        cu_seqlens_k: The same for k and v; by default `cu_seqlens_q`.
        seqlens_q: How many of each sequence's tokens are real; by default all. The others get zeros.
        seqlens_k: The same for k and v; by default `seqlens_q`.
        pads_left: The tokens that are not real come before each sequence, not after it.
        causal: Query i of a sequence sees the keys up to i + keys - queries.
        scale: By default 1 / sqrt(dim).
        window: How far (left, right) of key i + keys - queries query i sees. -1 or None is unbounded.
        softcap: A scaled score s becomes softcap * tanh(s / softcap).
        portable: Take the mma.sync kernel on a Hopper GPU too.
        return_lse: Also return the logarithm of each softmax denominator, in float32: [heads, tokens], or
            [batch, heads, length] for padded input.
        check: Wait, compare sampled rows with FP64, and raise `NoAnswerError` if they differ.
        device, threads, progress: As in `solve`, for tensors in host memory.
        lane: As in `solve`.
    """
    options = options_of(causal, scale, window, softcap, pads_left, portable, check)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(q, torch.Tensor):
        import headroom.torch

        run = headroom.torch._attend
    else:
        refuse_symbols(q, k, v)
        run = attend_arrays
    batch = packed_batch(q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k)
    if lane is None:  # Even an idle context manager would add to a warm call's few microseconds.
        out, lse = run(batch, options, return_lse, device, threads, progress)
    else:
        with visiting(lane, device, *batch) as visit:
            out, lse = run(batch, options, return_lse, visit.device, threads, progress)
            visit.outputs.extend((out, lse))
    if cu_seqlens_q is None:
        out = out.reshape(q.shape)
        lse = None if lse is None else lse.reshape((q.shape[2], *q.shape[:2])).swapaxes(0, 1)
    return (out, lse) if return_lse else out


def require_padded(q: Array, k: Array, v: Array) -> None:
    for name, array in ("q", q), ("k", k), ("v", v):
        if array.ndim != 4:
            raise InputError(
                f"without offsets, {name} must be [batch, length, heads, dim], but has {array.ndim} axes"
            )
    if k.shape != v.shape:
        raise InputError(f"v is {list(v.shape)}, but k is {list(k.shape)}: their shapes must be equal")
    if q.shape[0] != k.shape[0]:
        raise InputError(f"q has {q.shape[0]} sequences, but k has {k.shape[0]}")


def packed_batch(
    q: Array,
    k: Array,
    v: Array,
    cu_seqlens_q: Array | None,
    cu_seqlens_k: Array | None,
    seqlens_q: Array | None,
    seqlens_k: Array | None,
) -> Batch:
    """The arguments of `attend`, with what they leave out filled in."""
    if cu_seqlens_q is not None:
        keys = cu_seqlens_q if cu_seqlens_k is None else cu_seqlens_k
        return Batch(q, k, v, cu_seqlens_q, keys, seqlens_q, seqlens_q if seqlens_k is None else seqlens_k)
    if cu_seqlens_k is not None:
        raise InputError("cu_seqlens_k needs cu_seqlens_q")
    return _flatten(q, k, v, seqlens_q, seqlens_k)


def _flatten(q: Array, k: Array, v: Array, seqlens_q: Array | None, seqlens_k: Array | None) -> Batch:
    """A padded batch is a packed one with evenly spaced offsets, which must lie where the lengths do."""
    require_padded(q, k, v)
    sequences, queries, keys = q.shape[0], q.shape[1], k.shape[1]
    if seqlens_k is None:
        if seqlens_q is not None and queries != keys:
            raise InputError(f"q is padded to {queries} tokens and k to {keys}, so seqlens_k is needed too")
        seqlens_k = seqlens_q
    like = q if seqlens_k is None else seqlens_k
    cu_seqlens_q = even_offsets(sequences, queries, like)
    cu_seqlens_k = cu_seqlens_q if always_equal(keys, queries) else even_offsets(sequences, keys, like)
    q, k, v = (x.reshape((x.shape[0] * x.shape[1], *x.shape[2:])) for x in (q, k, v))
    return Batch(q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k)


def always_equal(size: int, other: int) -> bool:
    """A tracer's symbolic sizes may be equal now, and differ when the trace is run."""
    return isinstance(size, int) and isinstance(other, int) and size == other


def even_offsets(sequences: int, length: int, like: Array) -> Array:
    if sequences * length > LARGEST_INT:
        raise InputError(f"{sequences} sequences of {length} tokens are more than int32 offsets can hold")
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(like, torch.Tensor):
        if length == 0:
            return like.new_zeros(sequences + 1, dtype=torch.int32)
        return torch.arange(0, sequences * length + 1, length, dtype=torch.int32, device=like.device)
    if isinstance(like, (list, tuple)):
        return [index * length for index in range(sequences + 1)]
    framework = framework_of(like)
    with framework.scope(like):
        return framework.adopt(np.arange(sequences + 1, dtype=np.int32) * length, like)
