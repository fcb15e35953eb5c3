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
    rotary_cos: None = None,
    rotary_sin: None = None,
    cache_seqlens: int | Array | None = None,
    cache_batch_idx: Array | None = None,
    cache_leftpad: None = None,
    block_table: Array | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
    *,
    check: bool = False,
) -> Any:
    """Attention against a cache of keys and values, with FlashAttention-2's signature and no backward pass.

    It runs where the cache lies. On a GPU it only queues work on the current stream, unless it is checked.

    Args:
        q: [batch, queries, heads, dim], in bfloat16 or float16; on the CPU also float32.
        k_cache, v_cache: [batch, room, key heads, dim], or [pages, page size, key heads, dim].
        k, v: [batch, new keys, key heads, dim], written into the cache at `cache_seqlens` and then seen.
        cache_seqlens: Each sequence's cached keys, or one number for all; by default the cache is full. The
            caller advances them.
        cache_batch_idx: [batch]: the row of a contiguous cache that holds each sequence.
        block_table: [batch, pages a sequence]: the pages that hold each sequence, in order.
        softmax_scale: By default 1 / sqrt(dim).
        causal: Query i sees the keys up to its own place, i + keys - queries.
        window_size: How far to the left and right of its place a query sees; -1 is unbounded.
        softcap: Unless it is 0, a scaled score s becomes softcap * tanh(s / softcap).
        num_splits: A hint for speed, which has no effect: keys are always split to fill the device.
        return_softmax_lse: Also return the logarithm of each softmax denominator, [batch, heads, queries].
        check: Wait, compare sampled rows with FP64, and raise `NoAnswerError` if they differ.
        rotary_cos, rotary_sin, rotary_interleaved, cache_leftpad, alibi_slopes: Not supported.
    """
    _refuse(
        rotary_cos=rotary_cos, rotary_sin=rotary_sin, cache_leftpad=cache_leftpad, alibi_slopes=alibi_slopes
    )
    framework = framework_of(q)
    _require_caches(framework, q, k_cache, v_cache)
    if k is not None or v is not None:
        _require_appendable(k_cache, v_cache, k, v, cache_seqlens)
    if check:
        refuse_captured_check(q)
    left, right = (max(-1, operator.index(reach)) for reach in window_size)
    options = options_of(causal, softmax_scale, (left, right), softcap, check=check)
    with framework.scope(q):
        q = _with_whole_rows(framework.adopt(q, q))
        k_cache, v_cache = (framework.adopt(cache, q) for cache in (k_cache, v_cache))
        k, v = (None if rows is None else _with_whole_rows(framework.adopt(rows, q)) for rows in (k, v))
        table = _table(q, block_table, cache_batch_idx)
        room = k_cache.shape[1] * (1 if table is None else table.shape[1])
        lengths = _lengths(q, cache_seqlens, room, k.shape[1] if k is not None and k.ndim == 4 else 0)
        out = framework.allocate(q.shape, framework.type_name(q), q)
        batch, queries, heads, _ = q.shape
        lse = framework.allocate((batch, heads, queries), "float32", q) if return_softmax_lse else None
        arrays = q, k_cache, v_cache, k, v, lengths, table, out, lse
        exported: list[Any] = [
            None if array is None else framework_of(array).export(array) for array in arrays
        ]
        place = framework.place(q, "auto")
        request = make_request(place.device, 0, place.stream, None)
        _native.decode(request, options, *exported)
        framework.hand_back(out)
        return framework.written(out) if lse is None else (framework.written(out), framework.written(lse))


def _refuse(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"flash_attn_with_kvcache does not support {name}")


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


def _contiguous(array: Array) -> Array:
    if hasattr(array, "contiguous"):
        return array.contiguous()
    return array.copy() if hasattr(array, "flags") and not array.flags.c_contiguous else array


def _with_whole_rows(array: Array) -> Array:
    if hasattr(array, "stride") and array.stride()[-1:] == (1,):
        return array
    return _contiguous(array)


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
    return _contiguous(framework.cast(values, "int32"))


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
