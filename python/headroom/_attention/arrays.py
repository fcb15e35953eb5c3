"""Attention on the arrays of every library but PyTorch, which has `headroom.torch`."""

from typing import Any, NamedTuple

import numpy as np

from headroom import _native
from headroom._arrays.frameworks import (
    Array,
    Framework,
    adopt_indices,
    framework_of,
    refuse_capture,
    refuse_captured_check,
)
from headroom._arrays.tracers import eagerly
from headroom._attention.options import Options
from headroom._errors import InputError
from headroom._request import Progress, requesting


class Batch(NamedTuple):
    q: Array
    k: Array
    v: Array
    cu_seqlens_q: Array
    cu_seqlens_k: Array
    seqlens_q: Array | None
    seqlens_k: Array | None


def _export_offsets(offsets: Array | None, q: Array) -> Any:
    if offsets is None:
        return None
    framework, offsets = adopt_indices(offsets, q)
    if not framework.is_on_gpu(offsets):
        refuse_capture(q, "offsets and lengths must be arrays on the GPU")
    type_name = framework.type_name(offsets)
    if "int" not in type_name:
        raise InputError(f"offsets and lengths must be integers, not {offsets.dtype}")
    if type_name != "int32":
        offsets = framework.cast(offsets, "int32" if framework.is_on_gpu(offsets) else "int64")
    return framework.export(offsets)


def _export_heads(framework: Framework, array: Array) -> Any:
    if isinstance(array, np.ndarray):
        if array.dtype.kind != "f" or not array.dtype.isnative:
            raise InputError(f"NumPy arrays must be float16 or float32, not {array.dtype}")
        if array.ndim == 3 and (array.strides[2] != array.itemsize or min(array.strides) < 0):
            array = array.copy()
    return framework.export(array)


@eagerly
def attend_arrays(
    batch: Batch, options: Options, return_lse: bool, device: str, threads: int, progress: Progress
) -> tuple[Array, Array | None]:
    framework = framework_of(batch.q)
    if options.check:
        refuse_captured_check(batch.q)
    with framework.scope(batch.q):
        q, k, v = (framework.adopt(array, batch.q) for array in batch[:3])
        inputs = Batch(
            *(_export_heads(framework, array) for array in (q, k, v)),
            *(_export_offsets(offsets, q) for offsets in batch[3:]),
        )
        out = framework.allocate(q.shape, framework.type_name(q), q)
        lse = framework.allocate(q.shape[:2][::-1], "float32", q) if return_lse and q.ndim == 3 else None
        outputs = framework.export(out), None if lse is None else framework.export(lse)
        with requesting("attending", framework.place(q, device), threads, progress) as request:
            _native.attend(*inputs, *outputs, request, options)
        framework.hand_back(out)
        return framework.written(out), None if lse is None else framework.written(lse)
