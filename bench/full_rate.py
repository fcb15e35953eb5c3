"""Times the passes of full_rate_linear beside a copy, predicts its gain on GeForce cards, and runs a model.

PYTHONPATH=build/python python bench/full_rate.py [--model NAME]
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import transformers
from torch.nn.functional import linear

import headroom

# NVIDIA's dense rates with FP16 and with FP32 sums, and the memory's bandwidth.
CARDS = {"RTX 3090": (142e12, 71e12, 936e9), "RTX 4090": (330e12, 165e12, 1008e9)}
SHAPES = [
    (4608, 3072, 3072),
    (4608, 3072, 12288),
    (4608, 12288, 3072),
    (32768, 1536, 1536),
    (8192, 8192, 8192),
]


def kernel_seconds(work: Callable[[], Any]) -> Counter[str]:
    work()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(10):
            work()
        torch.cuda.synchronize()
    seconds: Counter[str] = Counter()
    for event in profile.key_averages():
        name = next((name for name in ("scale_rows", "sum_stretches") if name in event.key), "other")
        seconds[name] += event.device_time_total / 1e7
    return seconds


def time_layer(rows: int, inputs: int, outputs: int, copy_rate: float) -> None:
    x, weight = (torch.randn(count, inputs, device="cuda").bfloat16() for count in (rows, outputs))
    exact = linear(x[:256].double(), weight.double())
    ours, plain = ((f(x, weight)[:256] - exact).norm() for f in (headroom.full_rate_linear, linear))
    seconds = kernel_seconds(lambda: headroom.full_rate_linear(x, weight))
    stretches = -(-inputs // 2048)
    moved = {
        "scale_rows": 4 * (rows + outputs) * inputs,
        "sum_stretches": 2 * (stretches + 1) * rows * outputs,
    }
    shares = {name: size / seconds[name] / copy_rate for name, size in moved.items()}
    gain = kernel_seconds(lambda: linear(x, weight)).total() / seconds.total()
    print(f"{rows} x {inputs} -> {outputs}: {gain:.2f}x here, error {ours / plain:.2f}x", end="")
    print(
        f", scaling at {shares['scale_rows']:.0%} and summing at {shares['sum_stretches']:.0%} of a copy",
        end="",
    )
    flops = 2 * rows * inputs * outputs
    for card, (full, capped, bandwidth) in CARDS.items():
        # A copy reaches about nine tenths of the published bandwidth.
        passes = sum(size / (0.9 * bandwidth * min(shares[name], 1)) for name, size in moved.items())
        print(f"; {card} predicted {flops / capped / (flops / full + passes):.2f}x", end="")
    print()


def time_model(model: Any, sequences: int) -> None:
    tokens = torch.randint(1000, 20000, (sequences, 256), device="cuda")
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for is_routed in [False, True] * 15:
        with headroom.accelerate(full_rate=True) if is_routed else nullcontext():
            start = time.perf_counter()
            model(tokens)
            torch.cuda.synchronize()
            seconds[is_routed].append(time.perf_counter() - start)
    plain, routed = (statistics.median(seconds[is_routed][2:]) for is_routed in (False, True))
    print(f"{sequences} sequences of 256 tokens: {1e3 * plain:.2f} ms plain, {1e3 * routed:.2f} ms unforced")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    model = transformers.AutoModel.from_pretrained(parser.parse_args().model).cuda().bfloat16()
    with torch.no_grad():
        for sequences in 8, 512, 2048:  # First, since the profiler slows later launches.
            time_model(model, sequences)
        source, target = torch.randn(2, 2**26, device="cuda")
        copy_rate = 2 * source.nbytes / kernel_seconds(lambda: target.copy_(source)).total()
        print(f"{torch.cuda.get_device_name()}: a copy moves {copy_rate / 1e12:.2f} TB/s")
        for shape in SHAPES:
            time_layer(*shape, copy_rate)


if __name__ == "__main__":
    main()
