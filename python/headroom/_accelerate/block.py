"""The `with` block and its counts. Nothing here imports PyTorch until a block is entered."""

import threading
from collections import Counter
from typing import Any, Literal, NamedTuple

from headroom._arrays.tracers import eagerly
from headroom._errors import InputError
from headroom._extras import require

FullRate = bool | Literal["force"]


class LayerClass(NamedTuple):
    """Linear layers that are timed as one: those with at least these rows, and fewer than the next class."""

    rows: int
    inputs: int
    outputs: int
    dtype: str
    gpu: int


class Choice(NamedTuple):
    full_rate: bool
    gain: float
    """The plain product's time over the full-rate one's; 0 if that could not run."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.blocks: list[Acceleration] = []
        self.mode: Any = None
        self.declined: dict[object, str] = {}


_thread = _Thread()
_counting = threading.Lock()


class Acceleration:
    """What `accelerate` returns. It may be entered again, and in several threads, and goes on counting.

    Attributes:
        routed: How many calls Headroom ran.
        left: How many calls were left to PyTorch, for each reason.
        choices: For each class of linear layer that was timed, whether it runs at full rate, and the gain.
    """

    __module__ = "headroom"

    def __init__(self, full_rate: FullRate = False, attention: bool = True) -> None:
        if full_rate not in (False, True, "force"):
            raise InputError(f"full_rate is False, True or 'force', not {full_rate!r}")
        self._full_rate, self._attention = full_rate, attention
        self.choices: dict[LayerClass, Choice] = {}
        self.routed = 0
        self.left: Counter[str] = Counter()

    @eagerly
    def __enter__(self) -> "Acceleration":
        if not _thread.blocks:  # One mode serves nested blocks, so that no call is judged twice.
            require("torch", "accelerate", "torch")
            from headroom._accelerate.layers import keep_fused_paths
            from headroom._accelerate.mode import Routing

            _thread.mode = Routing()
            keep_fused_paths(_thread.mode)
            _thread.mode.__enter__()
        _thread.blocks.append(self)
        self._set_routes()
        return self

    @eagerly
    def __exit__(self, *exception: object) -> None:
        _thread.blocks.remove(self)
        self._set_routes()
        if not _thread.blocks:
            from headroom._accelerate.layers import restore

            _thread.mode.__exit__(*exception)
            restore(_thread.mode)

    @staticmethod
    def _set_routes() -> None:
        blocks = _thread.blocks[::-1]
        _thread.declined.clear()
        _thread.mode.full_rate = next((block._full_rate for block in blocks if block._full_rate), False)
        _thread.mode.routes_attention = any(block._attention for block in blocks)

    def __repr__(self) -> str:
        lines = [f"Calls through Headroom: {self.routed}. Left to PyTorch: {self.left.total()}."]
        lines += [f"{calls:8}  {reason}" for reason, calls in self.left.most_common()]
        for (rows, inputs, outputs, dtype, gpu), (is_taken, gain) in sorted(self.choices.items()):
            lines.append(
                f"{inputs} -> {outputs} in {dtype} on gpu:{gpu}, from {rows} rows: "
                f"full rate is {gain:.2f}x, so {'it runs' if is_taken else 'the plain product runs'}"
            )
        return "\n".join(lines)


def declined() -> dict[object, str]:
    """Why the open blocks have left calls of some shapes to PyTorch, which saves judging them again."""
    return _thread.declined


def note_choice(layer: LayerClass, choice: Choice) -> None:
    for block in _thread.blocks:
        block.choices[layer] = choice


def count(reason: str | None) -> None:
    """Notes a call in the thread's open blocks. One that Headroom ran has no reason."""
    with _counting:
        for block in set(_thread.blocks):
            if reason is None:
                block.routed += 1
            else:
                block.left[reason] += 1


def accelerate(*, full_rate: FullRate = False) -> Acceleration:
    """Inside `with accelerate():`, this thread's calls of PyTorch's attention run through Headroom.

    That is `torch.nn.functional.scaled_dot_product_attention` under any name, and `nn.MultiheadAttention`
    outside its fused path. What Headroom cannot take, or would run slower, is left to PyTorch. Print the
    result to see how many calls went each way, and why.

    Args:
        full_rate: Also run `torch.nn.functional.linear` through `full_rate_linear`, for the classes of
            shape where timing both on this GPU shows a gain. "force" skips the timing, for tests.
    """
    return Acceleration(full_rate)
