"""Points the libraries that have a current stream at another one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any


class TorchStream:
    def __init__(self, torch: Any, device: int, handle: int) -> None:
        self._torch = torch
        self._stream = torch.cuda.ExternalStream(handle, device)

    def holds(self, value: object) -> bool:
        return isinstance(value, self._torch.Tensor) and bool(value.is_cuda)

    @contextmanager
    def current(self) -> Iterator[None]:
        with self._torch.cuda.stream(self._stream):
            yield

    @contextmanager
    def ordered(self, outputs: list[Any]) -> Iterator[None]:
        """Puts the block's work between what the caller's stream has been given and what it is given next."""
        caller = self._torch.cuda.current_stream(self._stream.device)
        if caller.cuda_stream == self._stream.cuda_stream:
            yield
            return
        self._stream.wait_stream(caller)
        try:
            yield
        finally:
            caller.wait_stream(self._stream)
        # Otherwise a freed output would be reused on this stream while the caller's still reads it.
        for output in filter(self.holds, outputs):
            output.record_stream(caller)


class CuPyStream:
    def __init__(self, cupy: Any, device: int, handle: int) -> None:
        self._cupy = cupy
        self._device = device
        with cupy.cuda.Device(device):
            if hasattr(cupy.cuda.Stream, "from_external"):
                source = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
                self._stream = cupy.cuda.Stream.from_external(source)
            else:
                self._stream = cupy.cuda.ExternalStream(handle, device)

    def holds(self, value: object) -> bool:
        return isinstance(value, self._cupy.ndarray)

    @contextmanager
    def current(self) -> Iterator[None]:
        with self._cupy.cuda.Device(self._device), self._stream:
            yield

    @contextmanager
    def ordered(self, outputs: list[Any]) -> Iterator[None]:
        cuda = self._cupy.cuda
        with cuda.Device(self._device):
            caller, allocate = cuda.get_current_stream(), cuda.get_allocator()

            # CuPy cannot be told of a second stream's use, so the memory comes from the caller's pool.
            def allocate_for_caller(size: int) -> object:
                with caller:
                    return allocate(size)

            self._stream.wait_event(caller.record())
            try:
                with cuda.using_allocator(allocate_for_caller):
                    yield
            finally:
                caller.wait_event(self._stream.record())


def in_loaded_libraries(device: int, handle: int) -> list[TorchStream | CuPyStream]:
    streams: list[TorchStream | CuPyStream] = []
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        streams.append(TorchStream(torch, device, handle))
    if cupy := sys.modules.get("cupy"):
        streams.append(CuPyStream(cupy, device, handle))
    return streams
