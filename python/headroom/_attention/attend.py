import sys
from typing import Any, Literal, TypeVar, overload

from headroom._arrays.frameworks import Array
from headroom._arrays.tracers import refuse_symbols
from headroom._attention.arrays import attend_arrays
from headroom._attention.batch import Batch, key_bounds, refuse_ambiguous_mask
from headroom._attention.options import Window, options_of
from headroom._attention.refusals import require_seed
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
    block_table: Array | None = ...,
    mask: Array | None = ...,
    alibi_slopes: Array | None = ...,
    sinks: Array | None = ...,
    causal: bool = ...,
    scale: float | None = ...,
    window: Window | None = ...,
    softcap: float | None = ...,
    dropout: float = ...,
    dropout_seed: int | None = ...,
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
    block_table: Array | None = ...,
    mask: Array | None = ...,
    alibi_slopes: Array | None = ...,
    sinks: Array | None = ...,
    causal: bool = ...,
    scale: float | None = ...,
    window: Window | None = ...,
    softcap: float | None = ...,
    dropout: float = ...,
    dropout_seed: int | None = ...,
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
    block_table: Array | None = None,
    mask: Array | None = None,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    causal: bool = False,
    scale: float | None = None,
    window: Window | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    dropout_seed: int | None = None,
    portable: bool = False,
    return_lse: bool = False,
    check: bool = False,
    device: str = "auto",
    lane: Lane | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> Any:
    """softmax(scale * q @ k.T + mask) @ v on a packed or padded batch.

    On a GPU the call queues its work on the current stream, and neither waits nor checks unless asked.
    PyTorch's autograd reaches q, k, v, a floating mask and the sinks. Other arrays have `attend_backward`.

    Args:
        q: [tokens, heads, dim], in bfloat16 or float16; on the CPU also float32. Without offsets, q, k and v
            are padded: [batch, length, heads, dim].
        k, v: [key tokens, key heads, dim]. With fewer heads than q, neighbouring query heads share one.
            The head size of v, which the output takes, may differ from that of q and k.
        cu_seqlens_q: Sequence i is the tokens from offset i up to offset i + 1. The first is 0.
        cu_seqlens_k: The same for k and v; by default `cu_seqlens_q`.
        seqlens_q: How many of each sequence's tokens are real; by default all. The others get zeros.
        seqlens_k: The same for k and v; by default `seqlens_q`.
        pads_left: The tokens that are not real come before each sequence, not after it.
        block_table: [sequences, pages a sequence]: the pages that hold each sequence, in order. k and v
            are then [pages, page size, key heads, dim], and `cu_seqlens_k` gives only the lengths.
        mask: For padded input; it broadcasts to [batch, heads, length, key length]. A boolean one is True
            where a query sees a key, and a floating one is added to the scaled and capped scores. One of
            three axes is refused where the first could be the batch as well as the heads.
        alibi_slopes: [heads] or [sequences, heads]. Query i's score for key j loses
            slope * |i + keys - queries - j|.
        sinks: [heads]: one more score in each row's softmax, with a value of zero.
        causal: Query i of a sequence sees the keys up to i + keys - queries.
        scale: By default 1 / sqrt(dim).
        window: How far (left, right) of key i + keys - queries query i sees. -1 or None is unbounded.
        softcap: A scaled score s becomes softcap * tanh(s / softcap).
        dropout: The chance that a weight is set to 0. The others are divided by 1 - dropout.
        dropout_seed: Decides which weights those are. For PyTorch's tensors it is by default drawn from the
            generator of their device; other arrays need one.
        portable: Take the mma.sync kernel on a Hopper GPU too.
        return_lse: Also return the logarithm of each softmax denominator, in float32: [heads, tokens], or
            [batch, heads, length] for padded input.
        check: Wait, compare sampled rows with FP64, and raise `NoAnswerError` if they differ. Autograd
            then checks the gradients too.
        device, threads, progress: As in `solve`, for tensors in host memory.
        lane: As in `solve`.
    """
    options = options_of(causal, scale, window, softcap, pads_left, portable, check, dropout, dropout_seed)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(q, torch.Tensor):
        import headroom.torch

        run = headroom.torch._attend
        offset = headroom.torch._draw_seed(q) if dropout and dropout_seed is None else None
    else:
        refuse_symbols(q, k, v)
        require_seed(dropout, dropout_seed)
        offset = None
        run = attend_arrays
    cu_seqlens_k, seqlens_k = key_bounds(q, k, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k)
    if mask is not None:
        refuse_ambiguous_mask(q, mask)
    batch = Batch(
        q,
        k,
        v,
        cu_seqlens_q,
        cu_seqlens_k,
        seqlens_q,
        seqlens_k,
        block_table,
        mask,
        alibi_slopes,
        sinks,
        offset,
    )
    if lane is None:  # Even an idle context manager would add to a warm call's few microseconds.
        out, lse = run(batch, options, return_lse, device, threads, progress)
    else:
        with visiting(lane, device, *batch) as visit:
            out, lse = run(batch, options, return_lse, visit.device, threads, progress)
            visit.outputs.extend((out, lse))
    if return_lse:
        return out, lse if lse is None or cu_seqlens_q is not None else lse.swapaxes(0, 1)
    return out
