"""What differs between array libraries. None is imported here: its arrays show that it is loaded."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from headroom import _native
from headroom._arrays.tracers import refuse_symbols, untraced
from headroom._errors import InputError
from headroom._lanes import current_lane
from headroom._request import Place

Array: TypeAlias = Any

_DLPACK_GPU_TYPES = (2, 13)  # CUDA memory, plain and managed.
_DLPACK_DO_NOT_WAIT = -1
_UPLOADS = "every array must be on the GPU"


class Framework:
    """Any library with DLPack and the array API. Without a current stream, a lane or the default serves."""

    def __init__(self, namespace: Any) -> None:
        self.xp = namespace

    def is_on_gpu(self, array: Array) -> bool:
        return array.__dlpack_device__()[0] in _DLPACK_GPU_TYPES

    def type_name(self, array: Array) -> str:
        return str(array.dtype).rpartition(".")[2]

    def scope(self, like: Array) -> AbstractContextManager[object]:
        """The setting in which the other methods are called."""
        return nullcontext()

    def is_capturing(self, like: Array) -> bool:
        """Whether work on such arrays is being recorded in a CUDA graph."""
        return False

    def place(self, like: Array, device: str) -> Place:
        """Where a job on such arrays runs, if it is sent to `device`."""
        if self.is_on_gpu(like) and current_lane(f"gpu:{like.__dlpack_device__()[1]}") is None:
            return Place(device)
        return Place.for_host_input(device)

    def adopt(self, value: object, like: Array) -> Array:
        """The value as an array of this library. One that was not is put beside `like`."""
        source = framework_of(value)
        if source.xp is self.xp:
            return value
        if not source.is_on_gpu(value):
            refuse_capture(like, _UPLOADS)
        array = source.plain(source.adopt(value, None))
        # DLPack orders the two libraries' streams, which `asarray` need not.
        return self._import(self.xp.from_dlpack(array) if source.is_on_gpu(array) else array, like)

    def plain(self, array: Array) -> Array:
        """In a form that every other library reads right."""
        return array

    def _import(self, array: Array, like: Array) -> Array:
        return self.xp.asarray(array, device=like.device)

    def cast(self, array: Array, type_name: str) -> Array:
        return self.xp.astype(array, getattr(self.xp, type_name), copy=False)

    def copy(self, array: Array) -> Array:
        return self.xp.asarray(array, copy=True)

    def allocate(self, shape: tuple[int, ...], type_name: str, like: Array) -> Array:
        return self.xp.empty(shape, dtype=getattr(self.xp, type_name), device=like.device)

    def export(self, array: Array) -> Any:
        """The array as the extension takes it, ready for work at its `place`."""
        if current_lane() is not None:  # A lane does not wait for the default stream.
            _native.wait_for_default_stream(array)
        return array  # Not a capsule: nanobind asks for the kind that can be read-only.

    def written(self, output: Array) -> Array:
        """An array from `allocate`, as the caller gets it once the extension has filled it."""
        return output

    def hand_back(self, output: Array) -> None:
        """Makes an output that is still being written safe for the library's next operation."""
        if (lane := current_lane()) is not None and self.is_on_gpu(output):
            lane.synchronize()
        _native.wait_for_default_stream(self.export(output))


class _NumPy(Framework):
    def is_on_gpu(self, array: Array) -> bool:
        return False

    def type_name(self, array: Array) -> str:
        return str(array.dtype.type.__name__)

    def adopt(self, value: object, like: Array) -> Array:
        if hasattr(value, "toarray"):
            raise InputError("this array may not be sparse: call toarray() on this array")
        if np.ma.is_masked(value):
            raise InputError("the array has masked entries: fill them first")
        return np.asarray(untraced(value))

    def cast(self, array: Array, type_name: str) -> Array:
        whole_steps = all(stride % array.itemsize == 0 for stride in array.strides)
        return array.astype(type_name, copy=not (array.flags.aligned and whole_steps))

    def copy(self, array: Array) -> Array:
        return array.copy(order="K")

    def allocate(self, shape: tuple[int, ...], type_name: str, like: Array) -> Array:
        return self.xp.empty(shape, type_name)

    def export(self, array: Array) -> Any:
        return array

    def hand_back(self, output: Array) -> None:
        pass


class _CuPy(_NumPy):
    def is_on_gpu(self, array: Array) -> bool:
        return True

    def scope(self, like: Array) -> AbstractContextManager[object]:
        device: AbstractContextManager[object] = self.xp.cuda.Device(like.device.id)
        return device

    def is_capturing(self, like: Array) -> bool:
        stream = self.xp.cuda.get_current_stream()
        return bool(stream.ptr and stream.is_capturing())  # The default stream cannot be captured.

    def place(self, like: Array, device: str) -> Place:
        current = self.xp.cuda.get_current_stream()
        return Place(device, current.ptr, current)

    def adopt(self, value: object, like: Array) -> Array:
        source = framework_of(value)
        if source is _NUMPY:
            refuse_capture(like, _UPLOADS)
        array = self.xp.asarray(untraced(value)) if source is _NUMPY else Framework.adopt(self, value, like)
        return array.copy() if is_reversed(array) else array

    def plain(self, array: Array) -> Array:
        return array if array.flags.c_contiguous else array.copy()

    def _import(self, array: Array, like: Array) -> Array:
        return self.xp.asarray(array)

    def cast(self, array: Array, type_name: str) -> Array:
        return array.astype(type_name, copy=False)

    def export(self, array: Array) -> Any:
        return array.__dlpack__(stream=_DLPACK_DO_NOT_WAIT)


class _Torch(Framework):
    def is_on_gpu(self, array: Array) -> bool:
        return bool(array.is_cuda)

    def is_capturing(self, like: Array) -> bool:
        return bool(like.is_cuda and self.xp.cuda.is_current_stream_capturing())

    def place(self, like: Array, device: str) -> Place:
        if not like.is_cuda:
            return Place.for_host_input(device)
        current = self.xp.cuda.current_stream(like.device)
        return Place(device, current.cuda_stream, current)

    def adopt(self, value: object, like: Array) -> Array:
        return untraced(super().adopt(value, like))

    def plain(self, array: Array) -> Array:
        return array.contiguous()

    def _import(self, array: Array, like: Array) -> Array:
        if isinstance(array, np.ndarray):  # PyTorch takes no read-only or reversed array.
            return self.xp.from_numpy(array.copy()).to(like.device)
        return self.xp.from_dlpack(array).to(like.device)

    def cast(self, array: Array, type_name: str) -> Array:
        return array.to(getattr(self.xp, type_name))

    def copy(self, array: Array) -> Array:
        return array.clone()

    def export(self, array: Array) -> Any:
        return self.xp.utils.dlpack.to_dlpack(array)

    def hand_back(self, output: Array) -> None:
        pass


class _Jax(Framework):
    def scope(self, like: Array) -> AbstractContextManager[object]:
        jax = sys.modules["jax"]
        # Without this JAX has no float64.
        enable: Any = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64
        doubles: AbstractContextManager[object] = enable(True)
        return doubles

    def export(self, array: Array) -> Any:
        refuse_symbols(array)  # Inside jax.jit, even what is made from constants is traced.
        return array.block_until_ready().__dlpack__()

    def written(self, output: Array) -> Array:
        # JAX allows no use of an array whose memory has changed, but may import that memory anew.
        return self.xp.from_dlpack(output) if output.size else output


_NUMPY = _NumPy(np)


def framework_of(value: Any) -> Framework:
    if type(value) is np.ndarray:
        return _NUMPY
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _Torch(torch)
    refuse_symbols(value)
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return _CuPy(cupy)
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.Array):
        return _Jax(jax.numpy)
    if hasattr(value, "__dlpack__") and hasattr(value, "__array_namespace__"):
        namespace = value.__array_namespace__()
        return _NUMPY if namespace is np else Framework(namespace)
    return _NUMPY


def leading(*values: object) -> tuple[Framework, Array]:
    """The operand whose kind and device the answer takes: one on a GPU, else one that is not NumPy's."""
    operands = [(framework_of(value), value) for value in values]
    return max(operands, key=lambda pair: (pair[0].is_on_gpu(pair[1]), pair[0] is not _NUMPY))


def adopt_indices(values: Array, q: Array) -> tuple[Framework, Array]:
    """On a GPU they join q's library, on whose stream they are read."""
    own, lead = framework_of(values), framework_of(q)
    if own.is_on_gpu(values) and lead.is_on_gpu(q):
        return lead, lead.adopt(values, q)
    return own, own.adopt(values, values)


def is_reversed(array: Array) -> bool:
    """CuPy's DLPack capsules can give a negative stride as a huge positive one."""
    return any(stride < 0 for stride in getattr(array, "strides", ()))


def refuse_capture(like: Array, reason: str) -> None:
    if framework_of(like).is_capturing(like):
        raise InputError(f"in a CUDA graph {reason}")


def refuse_captured_check(like: Array) -> None:
    refuse_capture(like, "nothing can be checked, since a check waits for the answer")
