"""The `with` block and its counts. Nothing here imports PyTorch until a block is entered."""

import threading
from collections import Counter
from typing import Any

from headroom._arrays.tracers import eagerly
from headroom._extras import require


class _Thread(threading.local):
    def __init__(self) -> None:
        self.blocks: list[Acceleration] = []
        self.mode: Any = None


_thread = _Thread()
_counting = threading.Lock()


class Acceleration:
    """What `accelerate` returns. It may be entered again, and in several threads, and goes on counting.

    Attributes:
        routed: How many calls Headroom ran.
        left: How many calls were left to PyTorch, for each reason.
    """

    __module__ = "headroom"

    def __init__(self) -> None:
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
        return self

    @eagerly
    def __exit__(self, *exception: object) -> None:
        _thread.blocks.remove(self)
        if not _thread.blocks:
            from headroom._accelerate.layers import restore

            _thread.mode.__exit__(*exception)
            restore(_thread.mode)

    def __repr__(self) -> str:
        lines = [f"Calls through Headroom: {self.routed}. Left to PyTorch: {self.left.total()}."]
        return "\n".join(lines + [f"{calls:8}  {reason}" for reason, calls in self.left.most_common()])


def count(reason: str | None) -> None:
    """Notes a call in the thread's open blocks. One that Headroom ran has no reason."""
    with _counting:
        for block in set(_thread.blocks):
            if reason is None:
                block.routed += 1
            else:
                block.left[reason] += 1


def accelerate() -> Acceleration:
    """Inside `with accelerate():`, this thread's calls of PyTorch's attention run through Headroom.

    That is `torch.nn.functional.scaled_dot_product_attention` under any name, and `nn.MultiheadAttention`
    outside its fused path. What Headroom cannot take, or would run slower, is left to PyTorch. Print the
    result to see how many calls went each way, and why.
    """
    return Acceleration()
