"""Times Headroom's attention beside its peers, on the same random tensors in one run, and checks its answer.

    PYTHONPATH=build/python python bench/attend_peers.py [--case dense step ...] [--device cpu]

FlashAttention-2 and cuDNN come with PyTorch. FlashAttention-3 is timed if `fa3_fwd_interface` or
`flash_attn_interface` can be imported. On a GPU a time is that of all the call's kernels, and the calls take
turns with a pause before each, so that none meets a hotter card than another.
"""

import argparse
import importlib
import importlib.util
import itertools
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

import headroom

RUNS = 9
PAUSE_SECONDS = 0.01
PORTABLE = "Headroom, portable"

Calls = dict[str, Callable[[], object]]


def document_mask(shape: "Shape", like: Tensor) -> Tensor:
    """Each row of the batch holds about four causal documents."""
    length = shape.lengths[0]
    document = (torch.rand(len(shape.lengths), length, device=like.device) < 3 / length).cumsum(1)
    return (document[:, :, None] == document[:, None]).tril()[:, None]


def dense_bias(shape: "Shape", like: Tensor) -> Tensor:
    return like.new_empty(1, shape.heads, shape.lengths[0], shape.lengths[0]).normal_()


@dataclass(frozen=True)
class Shape:
    lengths: list[int]
    heads: int = 16
    dim: int = 128
    causal: bool = False
    key_heads: int | None = None
    keys: int | None = None
    heads_first: bool = False
    """In memory, as transformers keeps a cache."""
    mask: Callable[["Shape", Tensor], Tensor] | None = None
    dropout: float = 0.0


def lengths(count: int, shortest: int, longest: int) -> list[int]:
    return random.Random(1).choices(range(shortest, longest + 1), k=count)


GPU_SHAPES = {
    "short": Shape(lengths(2048, 16, 128), causal=True),
    "mixed": Shape(lengths(128, 64, 1024), causal=True),
    "skewed": Shape([16384, *lengths(255, 32, 256)], causal=True),
    "dense": Shape([8192] * 4, causal=True),
    "size64": Shape([4096] * 4, 32, 64, causal=True, key_heads=8),
    "size96": Shape([4096] * 4, 32, 96, causal=True),
    "size256": Shape([4096] * 4, 16, 256, causal=True, key_heads=8),
    "vision": Shape([197] * 256, 12, 64),
    "image": Shape([4608], 24),
    "video": Shape([32760], 12),
    "cross": Shape([4096] * 2, 10, 64, keys=77),
    "chunk": Shape([64], 32, causal=True, key_heads=8, keys=32768),
    "step": Shape([1] * 16, 32, key_heads=8, keys=8192, heads_first=True),
    "documents": Shape([8192] * 4, heads_first=True, mask=document_mask),
    "bias": Shape([8192] * 4, heads_first=True, mask=dense_bias),
}
CPU_SHAPES = {
    "short": Shape(lengths(256, 16, 128), 4, causal=True),
    "mixed": Shape(lengths(16, 64, 1024), 4, causal=True),
    "skewed": Shape([2048, *lengths(31, 32, 256)], 4, causal=True),
    "dense": Shape([2048] * 2, 4, causal=True),
    "step": replace(GPU_SHAPES["step"], lengths=[1] * 2),
    "documents": replace(GPU_SHAPES["documents"], lengths=[2048] * 2, heads=4),
    "bias": replace(GPU_SHAPES["bias"], lengths=[2048] * 2, heads=4),
}


def flash_attention_3() -> Any:
    names = filter(importlib.util.find_spec, ("flash_attn_interface", "fa3_fwd_interface"))
    return next(map(importlib.import_module, names), None)


def randn(device: str, *sizes: int) -> Tensor:
    return torch.randn(sizes, device=device, dtype=torch.bfloat16 if device == "cuda" else torch.float32)


def packed_calls(shape: Shape, device: str) -> Calls:
    qkv = randn(device, 3, sum(shape.lengths), shape.heads, shape.dim).unbind()
    offsets = torch.tensor([0, *itertools.accumulate(shape.lengths)], device=device, dtype=torch.int32)
    ours = partial(headroom.attend, *qkv, offsets, causal=shape.causal, return_lse=True)
    ours(check=True)
    if device == "cpu":
        sequences = list(zip(*(x.transpose(0, 1)[None].split(shape.lengths, 2) for x in qkv), strict=True))
        return {
            "Headroom": partial(ours, device="cpu"),
            "SDPA": lambda: [scaled_dot_product_attention(*one, is_causal=shape.causal) for one in sequences],
        }
    ours(check=True, portable=True)
    ragged = offsets, offsets, max(shape.lengths), max(shape.lengths)
    calls: Calls = {
        "Headroom": ours,
        PORTABLE: partial(ours, portable=True),
        "FA2": partial(torch.ops.aten._flash_attention_forward, *qkv, *ragged, 0.0, shape.causal, False),
        "cuDNN": partial(
            torch.ops.aten._cudnn_attention_forward, *qkv, None, *ragged, True, 0.0, shape.causal, False
        ),
    }
    if fa3 := flash_attention_3():
        calls["FA3"] = partial(fa3.flash_attn_varlen_func, *qkv, *ragged, causal=shape.causal, num_splits=0)
    return calls


def even_calls(shape: Shape, device: str) -> Calls:
    sequences, queries = len(shape.lengths), shape.lengths[0]
    keys, key_heads = shape.keys or queries, shape.key_heads or shape.heads
    sizes = (queries, shape.heads), (keys, key_heads), (keys, key_heads)
    qkv = [
        randn(device, sequences, heads, tokens, shape.dim).transpose(1, 2)
        if shape.heads_first
        else randn(device, sequences, tokens, heads, shape.dim)
        for tokens, heads in sizes
    ]
    mask = shape.mask(shape, qkv[0]) if shape.mask else None
    ours = partial(headroom.attend, *qkv, causal=shape.causal, mask=mask)
    ours(check=True)
    is_offset = shape.causal and keys != queries
    arguments = *(x.transpose(1, 2) for x in qkv), causal_lower_right(queries, keys) if is_offset else mask
    options = {"is_causal": shape.causal and not is_offset, "enable_gqa": key_heads != shape.heads}
    sdpa = partial(scaled_dot_product_attention, *arguments, **options)
    calls: Calls = {"Headroom": partial(headroom.scaled_dot_product_attention, *arguments, **options)}
    if device == "cpu" or mask is not None:
        calls["SDPA"] = sdpa
    if device == "cuda":
        ours(check=True, portable=True)
        calls[PORTABLE] = partial(ours, portable=True)
    if "SDPA" in calls:
        return calls
    flash = torch.ops.aten._flash_attention_forward
    calls["FA2"] = partial(flash, *qkv, None, None, queries, keys, 0.0, shape.causal, False)
    calls["cuDNN"] = sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(lambda: sdpa())
    if fa3 := flash_attention_3():
        calls["FA3"] = partial(fa3.flash_attn_func, *qkv, causal=shape.causal, num_splits=0)
    return calls


def runs(name: str, call: Callable[[], object]) -> bool:
    """Warms the call up. A peer may refuse a shape."""
    try:
        call()
    except RuntimeError as error:
        if name.startswith("Headroom"):
            raise
        print(f"{name} did not run: {str(error).splitlines()[0]}")
        return False
    return True


def gpu_seconds(calls: Calls) -> list[float]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        for call in list(calls.values()) * RUNS:
            time.sleep(PAUSE_SECONDS)
            torch.cuda._sleep(1)  # Its kernel marks where the call begins.
            call()
            torch.cuda.synchronize()
    seconds: list[float] = []
    kernels = (event for event in trace.events() if event.device_type.name == "CUDA")
    for kernel in sorted(kernels, key=lambda event: event.time_range.start):
        if "spin_kernel" in kernel.name:
            seconds.append(0)
        else:
            seconds[-1] += kernel.time_range.elapsed_us() / 1e6
    return seconds


def cpu_seconds(calls: Calls) -> list[float]:
    seconds = []
    for call in list(calls.values()) * RUNS:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return seconds


def forward_calls(shape: Shape, device: str) -> Calls:
    return (packed_calls if len(set(shape.lengths)) > 1 else even_calls)(shape, device)


def compare(case: str, calls: Calls, device: str) -> None:
    calls = {name: call for name, call in calls.items() if runs(name, call)}
    samples = (gpu_seconds if device == "cuda" else cpu_seconds)(calls)
    seconds = {name: statistics.median(samples[i :: len(calls)]) for i, name in enumerate(calls)}
    best = min(taken for name, taken in seconds.items() if not name.startswith("Headroom"))
    line = f"{case:10}{best / seconds['Headroom']:6.3f}x the fastest peer"
    if "FA2" in seconds:
        line += f", portable {seconds['FA2'] / seconds[PORTABLE]:.3f}x FA2"
    print(line + ". In ms: " + "; ".join(f"{name} {taken * 1e3:.4g}" for name, taken in seconds.items()))


def main(
    description: str | None,
    gpu_shapes: dict[str, Shape],
    cpu_shapes: dict[str, Shape],
    calls_for: Callable[[Shape, str], Calls],
) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--device", choices=["cpu", "gpu"], default="gpu" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--case", nargs="+", choices=gpu_shapes, help="only these shapes")
    arguments = parser.parse_args()
    device, shapes = ("cuda", gpu_shapes) if arguments.device == "gpu" else ("cpu", cpu_shapes)
    print(f"{torch.cuda.get_device_name() if device == 'cuda' else 'CPU'}, PyTorch {torch.__version__}")
    torch.manual_seed(1)
    for case, shape in shapes.items():
        if arguments.case is None or case in arguments.case:
            compare(case, calls_for(shape, device), device)


if __name__ == "__main__":
    main(__doc__, GPU_SHAPES, CPU_SHAPES, forward_calls)
