import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

from headroom import _native
from headroom._arrays.current_streams import in_loaded_libraries
from headroom._errors import InputError

Split = Literal["standard", "fine", "large-clusters"]

_LARGEST_INT = 2**31 - 1


class _Entered(threading.local):
    def __init__(self) -> None:
        self.blocks: list[tuple[Lane, ExitStack]] = []


_entered = _Entered()


class Lane:
    """Some of a GPU's SMs, with streams whose kernels run only there. From `split_lanes`.

    `with lane:` makes its first stream current in this thread, for Headroom and for PyTorch and CuPy if they
    are imported. Like `torch.cuda.stream`, it waits for nothing on the way in or out.
    """

    def __init__(self, lane: _native.Lane) -> None:
        self._lane = lane
        self._index = lane.device_index()
        self._streams = tuple(lane.streams())

    @property
    def sm_count(self) -> int:
        """As granted."""
        return self._lane.sm_count()

    @property
    def priority(self) -> int:
        """As granted. Higher is more urgent."""
        return self._lane.priority()

    @property
    def is_isolated(self) -> bool:
        """False for priority streams, which share the whole GPU."""
        return self._lane.is_isolated()

    @property
    def device(self) -> str:
        return f"gpu:{self._index}"

    @property
    def streams(self) -> tuple[int, ...]:
        """Each is a `cudaStream_t`, to be used only while the lane lives."""
        return self._streams

    def synchronize(self) -> None:
        """Wait for the work on all its streams."""
        self._lane.synchronize()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._streams[0]

    def __enter__(self) -> "Lane":
        with ExitStack() as switched:
            for stream in in_loaded_libraries(self._index, self._streams[0]):
                switched.enter_context(stream.current())
            _entered.blocks.append((self, switched.pop_all()))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.blocks.pop()[1].close()

    def __repr__(self) -> str:
        return (
            f"Lane(sm_count={self.sm_count}, priority={self.priority}, is_isolated={self.is_isolated}, "
            f"device={self.device!r})"
        )


def split_lanes(
    sizes: Iterable[int | float | None],
    *,
    priorities: int | Iterable[int] = 0,
    streams: int | Iterable[int] = 1,
    split: Split = "standard",
    device: str = "gpu",
    allow_priority_streams: bool = False,
) -> list[Lane]:
    """Split a GPU into lanes that share no SM, in the order asked. Lanes of separate calls may overlap.

    Args:
        sizes: For each lane a count of SMs (int), a share of the GPU (float), or None for the rest.
        priorities: One for all lanes, or one for each. Higher is more urgent.
        streams: How many a lane has: one number for all, or one for each.
        split: "fine" has smaller steps, at the cost of large thread-block clusters; "large-clusters" keeps
            SMs together.
        device: "gpu" or "gpu:N".
        allow_priority_streams: Without green contexts, give streams on the whole GPU instead of an error.

    Raises:
        MachineError: No GPU, or an impossible split. The message names sizes that would work.
    """
    wanted = [_count_and_share(size) for size in sizes]
    settings = _for_each("priorities", priorities, len(wanted)), _for_each("streams", streams, len(wanted))
    requests = [(*size, priority, count) for size, priority, count in zip(wanted, *settings, strict=True)]
    return [Lane(lane) for lane in _native.split_lanes(requests, split, device, bool(allow_priority_streams))]


def _count_and_share(size: object) -> tuple[int, float]:
    if size is None:
        return 0, 0.0
    if isinstance(size, bool) or not isinstance(size, Real):
        raise TypeError(f"a lane's size is a count of SMs, a share or None, not {size!r}")
    if size == 0:
        raise InputError("a lane cannot be empty: None takes the remaining SMs")
    return (_whole("sizes", size), 0.0) if isinstance(size, Integral) else (0, float(size))


def _whole(name: str, value: object) -> int:
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be whole numbers, not {value!r}")
    if abs(int(value)) > _LARGEST_INT:
        raise InputError(f"{value} is out of range for {name}")
    return int(value)


def _for_each(name: str, values: int | Iterable[int], lanes: int) -> list[int]:
    listed = list(values) if isinstance(values, Iterable) else [values] * lanes
    if len(listed) != lanes:
        raise InputError(f"{name} needs one value for each of the {lanes} lanes, but has {len(listed)}")
    return [_whole(name, value) for value in listed]


def _admits(lane: Lane, device: str) -> bool:
    return ("gpu:0" if device == "gpu" else device) in ("auto", lane.device)


def current_lane(device: str = "auto") -> Lane | None:
    """The lane of this thread's innermost block, unless the job is sent to another device."""
    blocks = _entered.blocks
    return blocks[-1][0] if blocks and _admits(blocks[-1][0], device) else None


class Visit(NamedTuple):
    device: str
    outputs: list[Any]
    """For the block to add the arrays that its caller gets."""


@contextmanager
def visiting(lane: Lane | None, device: str, *inputs: object) -> Iterator[Visit]:
    """Serves a call's `lane` argument: enters the lane, in order with the streams of the GPU inputs."""
    if lane is None:
        yield Visit(device, [])
        return
    if not isinstance(lane, Lane):
        raise TypeError(f"lane must be one of the lanes from split_lanes, not {lane!r}")
    if not _admits(lane, device):
        raise InputError(f"the lane is on {lane.device}, but the job was sent to {device}")
    visit = Visit(lane.device, [])
    with ExitStack() as orderings:
        for stream in in_loaded_libraries(lane._index, lane.streams[0]):
            if any(map(stream.holds, inputs)):
                orderings.enter_context(stream.ordered(visit.outputs))
        with lane:
            yield visit
