"""Attention on the arrays of every library but PyTorch, which has `headroom.torch`."""

from collections.abc import Callable, Sequence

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
from headroom._arrays.tracers import eagerly
from headroom._attention.batch import Batch, Gradients, lse_shape
from headroom._attention.options import Options
from headroom._errors import InputError
from headroom._request import Progress, requesting


def contiguous(array: Array) -> Array:
    if hasattr(array, "contiguous"):
        return array.contiguous()
    return array.copy() if hasattr(array, "flags") and not array.flags.c_contiguous else array


def with_whole_rows(array: Array) -> Array:
    """With a contiguous last axis and no negative stride, which most arrays need no copy for."""
    if isinstance(array, np.ndarray) and not (array.dtype.kind == "f" and array.dtype.isnative):
        raise InputError(f"NumPy arrays must be float16 or float32, not {array.dtype}")
    if hasattr(array, "stride"):
        return array if array.stride()[-1:] == (1,) else array.contiguous()
    is_fit = hasattr(array, "strides") and array.strides[-1:] == (array.itemsize,) and not is_reversed(array)
    return array if is_fit else contiguous(array)


def adopt_factors(framework: Framework, values: Array | None, q: Array) -> Array | None:
    """Slopes or sinks, as contiguous float32."""
    return None if values is None else contiguous(framework.cast(framework.adopt(values, q), "float32"))


def _adopt_mask(framework: Framework, mask: Array | None, q: Array) -> Array | None:
    if mask is None:
        return None
    mask = framework.adopt(mask, q)
    type_name = framework.type_name(mask)
    if type_name not in ("bool", "bool_", "bfloat16", "float16", "float32", "float64"):
        raise InputError(f"the mask must be boolean or floating, not {mask.dtype}")
    if type_name == "float64" or (isinstance(mask, np.ndarray) and not mask.dtype.isnative):
        mask = framework.cast(mask, "float32")
    return mask.copy() if is_reversed(mask) else mask


def _adopt_indices(indices: Array | None, q: Array) -> Array | None:
    if indices is None:
        return None
    framework, indices = adopt_indices(indices, q)
    type_name = framework.type_name(indices)
    if "int" not in type_name:
        raise InputError(f"offsets, lengths and pages must be integers, not {indices.dtype}")
    if framework.is_on_gpu(indices):
        return contiguous(framework.cast(indices, "int32"))
    refuse_capture(q, "offsets, lengths and pages must be arrays on the GPU")
    return indices if type_name == "int32" else framework.cast(indices, "int64")


def exported(*arrays: Array | None) -> list[Array]:
    return [None if array is None else framework_of(array).export(array) for array in arrays]


def _adopt_batch(framework: Framework, batch: Batch) -> Batch:
    q, k, v = (with_whole_rows(framework.adopt(array, batch.q)) for array in batch[:3])
    indices = (_adopt_indices(x, q) for x in batch[3:8])
    factors = (adopt_factors(framework, x, q) for x in (batch.alibi_slopes, batch.sinks))
    return Batch._make((q, k, v, *indices, _adopt_mask(framework, batch.mask, q), *factors, None))


def _run(
    function: Callable[..., None],
    batch: Batch,
    others: Sequence[Array | None],
    options: Options,
    device: str,
    threads: int,
    progress: Progress,
) -> None:
    framework, q = framework_of(batch.q), batch.q
    made = []  # It holds what was made here until the GPU has been told of its use.

    def even_offsets(sequences: int, length: int, _gpu: int) -> object:
        made.append(framework.adopt(np.arange(sequences + 1, dtype=np.int32) * length, q))
        return framework.export(made[-1])

    if options.check:
        refuse_captured_check(q)
    with requesting("attending", framework.place(q, device), threads, progress) as request:
        offsets = None if framework.is_capturing(q) else even_offsets
        function(request, options, False, offsets, tuple(exported(*batch)), *exported(*others))
    framework.hand_back(q)


@eagerly
def attend_arrays(
    batch: Batch, options: Options, return_lse: bool, device: str, threads: int, progress: Progress
) -> tuple[Array, Array | None]:
    framework = framework_of(batch.q)
    with framework.scope(batch.q):
        batch = _adopt_batch(framework, batch)
        q = batch.q
        out = framework.allocate((*q.shape[:-1], *batch.v.shape[-1:]), framework.type_name(q), q)
        lse = framework.allocate(lse_shape(q), "float32", q) if return_lse else None
        _run(_native.attend, batch, (out, lse), options, device, threads, progress)
        return framework.written(out), None if lse is None else framework.written(lse)


@eagerly
def differentiate_arrays(
    batch: Batch,
    outputs: tuple[Array, Array, Array, Array | None],
    mask_gradient: bool,
    options: Options,
    device: str,
    threads: int,
    progress: Progress,
) -> Gradients:
    """`outputs` are out, lse and their gradients, as the caller of `attend` has them."""
    framework = framework_of(batch.q)
    with framework.scope(batch.q):
        batch = _adopt_batch(framework, batch)
        q = batch.q

        def heads_first(rows: Array | None) -> Array | None:
            if rows is None:
                return None
            rows = framework.adopt(rows, q)
            return adopt_factors(framework, rows.swapaxes(0, 1) if rows.ndim == 3 else rows, q)

        out, d_out = (with_whole_rows(framework.adopt(array, q)) for array in outputs[::2])
        lse, d_lse = map(heads_first, outputs[1::2])
        if mask_gradient and (batch.mask is None or "float" not in framework.type_name(batch.mask)):
            raise InputError("mask_gradient needs a floating mask")
        gradients = [
            None if x is None else framework.allocate(tuple(x.shape), framework.type_name(x), q)
            for x in (*batch[:3], batch.mask if mask_gradient else None, batch.sinks)
        ]
        others = out, lse, d_out, d_lse, *gradients
        _run(_native.attend_backward, batch, others, options, device, threads, progress)
        return Gradients._make(None if x is None else framework.written(x) for x in gradients)
