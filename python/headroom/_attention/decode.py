import operator
import sys
from numbers import Integral
from typing import Any

import numpy as np

from headroom import _native
from headroom._arrays.frameworks import (
    Array,
    Framework,
    adopt_indices,
    framework_of,
    is_reversed,
    refuse_capture,
    refuse_captured_check,
)
from headroom._arrays.tracers import eagerly, is_lazy
from headroom._attention.arrays import adopt_factors, contiguous, exported, with_whole_rows
from headroom._attention.options import options_of
from headroom._errors import InputError
from headroom._request import make_request

_INT32 = np.iinfo(np.int32)


@eagerly
def flash_attn_with_kvcache(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    k: Array | None = None,
    v: Array | None = None,
    rotary_cos: Array | None = None,
    rotary_sin: Array | None = None,
    cache_seqlens: int | Array | None = None,
    cache_batch_idx: Array | None = None,
    cache_leftpad: Array | None = None,
    block_table: Array | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Array | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
    *,
    check: bool = False,
) -> Any:
    """Attention against a cache of keys and values, with FlashAttention-2's signature and no backward pass.

    It runs where the cache lies. On a GPU it only queues work on the current stream, unless it is checked.

    Args:
        q: [batch, queries, heads, dim], in bfloat16 or float16; on the CPU also float32.
        k_cache, v_cache: [batch, room, key heads, dim], or [pages, page size, key heads, dim]. The
            head size of the values may differ from that of the keys.
        k, v: [batch, new keys, key heads, dim], written into the cache at `cache_seqlens` and then seen.
        rotary_cos, rotary_sin: [positions, rotary_dim / 2]: rotates the first rotary_dim elements of q and k.
            New key i is at position cache_seqlens + i. So is query i under a causal mask or a window;
            otherwise all queries are at cache_seqlens.
        cache_seqlens: Each sequence's cached keys, or one number for all; by default the cache is full. The
            caller advances them.
        cache_batch_idx: [batch]: the row of a contiguous cache that holds each sequence.
        cache_leftpad: [batch]: how many of each sequence's first slots hold no key. The lengths include them.
        block_table: [batch, pages a sequence]: the pages that hold each sequence, in order.
        softmax_scale: By default 1 / sqrt(dim).
        causal: Query i sees the keys up to its own place, i + keys - queries.
        window_size: How far to the left and right of its place a query sees; -1 is unbounded.
        softcap: Unless it is 0, a scaled score s becomes softcap * tanh(s / softcap).
        rotary_interleaved: Rotate elements 2i and 2i + 1 together, or else i and i + rotary_dim / 2.
        alibi_slopes: [heads] or [batch, heads]. Query i's score for key j loses
            slope * |i + keys - queries - j|.
        num_splits: A hint for speed, which has no effect: keys are always split to fill the device.
        return_softmax_lse: Also return the logarithm of each softmax denominator, [batch, heads, queries].
        check: Wait, compare sampled rows with FP64, and raise `NoAnswerError` if they differ.
    """
    framework = framework_of(q)
    _require_caches(framework, q, k_cache, v_cache)
    if k is not None or v is not None:
        _require_appendable(k_cache, v_cache, k, v, cache_seqlens)
    elif rotary_cos is not None or rotary_sin is not None:
        raise InputError("rotary_cos and rotary_sin need k and v, the new keys that they rotate")
    if check:
        refuse_captured_check(q)
    left, right = (max(-1, operator.index(reach)) for reach in window_size)
    options = options_of(causal, softmax_scale, (left, right), softcap, check=check)
    with framework.scope(q):
        q = with_whole_rows(framework.adopt(q, q))
        k_cache, v_cache = (framework.adopt(cache, q) for cache in (k_cache, v_cache))
        k, v, rotary_cos, rotary_sin = (
            None if rows is None else with_whole_rows(framework.adopt(rows, q))
            for rows in (k, v, rotary_cos, rotary_sin)
        )
        slopes = adopt_factors(framework, alibi_slopes, q)
        table = _table(q, block_table, cache_batch_idx)
        room = k_cache.shape[1] * (1 if table is None else table.shape[1])
        lengths = _lengths(q, cache_seqlens, room, k.shape[1] if k is not None and k.ndim == 4 else 0)
        leftpad = None if cache_leftpad is None else _indices("cache_leftpad", cache_leftpad, q, 1)
        if leftpad is not None and isinstance(leftpad, np.ndarray) != isinstance(lengths, np.ndarray):
            lengths, leftpad = framework.adopt(lengths, q), framework.adopt(leftpad, q)
        out = framework.allocate((*q.shape[:3], v_cache.shape[3]), framework.type_name(q), q)
        batch, queries, heads, _ = q.shape
        lse = framework.allocate((batch, heads, queries), "float32", q) if return_softmax_lse else None
        arrays = q, k_cache, v_cache, k, v, lengths, table, leftpad, rotary_cos, rotary_sin, slopes, out, lse
        place = framework.place(q, "auto")
        request = make_request(place.device, 0, place.stream, None)
        _native.decode(request, options, bool(rotary_interleaved), *exported(*arrays))
        framework.hand_back(out)
        return framework.written(out) if lse is None else (framework.written(out), framework.written(lse))


def _require_caches(framework: Framework, q: Array, k_cache: Array, v_cache: Array) -> None:
    for name, array in ("q", q), ("k_cache", k_cache), ("v_cache", v_cache):
        if framework_of(array).xp is not framework.xp or not hasattr(array, "__dlpack__"):
            raise TypeError("q, k_cache and v_cache must be arrays of one library")
        if array.ndim != 4:
            raise InputError(f"{name} must be [batch, tokens, heads, dim], but has {array.ndim} axes")
        if name != "q" and is_reversed(array):
            raise InputError(f"{name} has a negative stride: pass a copy")
        if isinstance(array, np.ndarray) and not (array.dtype.kind == "f" and array.dtype.isnative):
            raise InputError(f"NumPy arrays must be float16 or float32, not {array.dtype}")


def _require_appendable(k_cache: Array, v_cache: Array, k: Array, v: Array, cache_seqlens: object) -> None:
    if k is None or v is None:
        raise InputError("k and v must be given together")
    if cache_seqlens is None:
        raise InputError("k and v need cache_seqlens, which says where they go")
    jax = sys.modules.get("jax")
    for cache in k_cache, v_cache:
        if (isinstance(cache, np.ndarray) and not cache.flags.writeable) or (
            jax and isinstance(cache, jax.Array)
        ):
            raise InputError("the cache is read-only, so k and v cannot be appended to it")
        if hasattr(cache, "is_neg") and is_lazy(cache):
            raise InputError("the cache is flagged as negated or zero, so k and v cannot be appended to it")


def _indices(name: str, values: Array, q: Array, axes: int) -> Array:
    """As contiguous int32, on the side of the bus where they are: only the host's can be validated."""
    framework, values = adopt_indices(values, q)
    if "int" not in framework.type_name(values):
        raise InputError(f"{name} must be integers, not {values.dtype}")
    if values.ndim != axes or values.shape[0] != q.shape[0] or 0 in values.shape[1:]:
        wanted = "an entry" if axes == 1 else "a row of pages"
        raise InputError(
            f"{name} is {list(values.shape)}, but needs {wanted} for each of {q.shape[0]} sequences"
        )
    if not framework.is_on_gpu(values):
        refuse_capture(q, f"{name} must be an array on the GPU")
        values = np.asarray(values)
        if values.size > 0 and not _INT32.min <= values.min() <= values.max() <= _INT32.max:
            raise InputError(f"{name} has a value that int32 cannot hold")
        return np.ascontiguousarray(values, np.int32)
    return contiguous(framework.cast(values, "int32"))


def _table(q: Array, block_table: Array | None, cache_batch_idx: Array | None) -> Array | None:
    if cache_batch_idx is None:
        return None if block_table is None else _indices("block_table", block_table, q, 2)
    if block_table is not None:
        raise InputError("cache_batch_idx is for a contiguous cache, and cannot go with block_table")
    return _indices("cache_batch_idx", cache_batch_idx, q, 1)[:, None]  # A row is a sequence's only page.


def _lengths(q: Array, cache_seqlens: int | Array | None, room: int, appended: int) -> Array:
    if cache_seqlens is not None and not isinstance(cache_seqlens, Integral):
        return _indices("cache_seqlens", cache_seqlens, q, 1)
    length = room if cache_seqlens is None else int(cache_seqlens)
    if not 0 <= length <= min(room, _INT32.max) - appended:
        raise InputError(
            f"cache_seqlens is {length} and {appended} keys are new, but there is room for {room}"
        )
    if getattr(q, "is_cuda", False):  # Made there, so that a CUDA graph can hold it.
        return q.new_full(q.shape[:1], length, dtype=sys.modules["torch"].int32)
    refuse_capture(q, "cache_seqlens must be an array on the GPU")
    return np.full(q.shape[0], length, np.int32)
