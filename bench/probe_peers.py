"""Times PyTorch's matrix products beside the probe's, in one run, with the same layout and pace.

    PYTHONPATH=build/python python bench/probe_peers.py [--device gpu:1] [--types tf32,fp8] [--save FILE]

Exits with 1 when a type's two rates are more than 5% apart, or the probe is incomplete.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

import headroom

# The pace of src/ceilings/gpu_products.cpp. A shorter burst would end before the power limit lowers clocks.
WARM_SECONDS = 0.5
SAMPLE_SECONDS = 0.18
SAMPLES = 5
TOLERANCE = 0.05

DTYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "tf32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
}


def torch_product(name: str, order: int, device: torch.device) -> Callable[[], object]:
    torch.backends.cuda.matmul.allow_tf32 = name == "tf32"
    normal = torch.randn(2, order, order, device=device, dtype=torch.float64 if name == "fp64" else None)
    a, b = ((32 * normal).round().clamp(-128, 127) if name == "int8" else normal).to(DTYPES[name])
    if name == "fp8":
        one = torch.ones((), device=device)
        return lambda: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16)
    if name == "int8":
        return lambda: torch._int_mm(a, b.T)
    return lambda: torch.mm(a, b.T)


def steady_seconds(product: Callable[[], object], wait: Callable[[], object]) -> float:
    def sample(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            product()
        wait()
        return (time.perf_counter() - start) / repeats

    sample(1)
    repeats, warm_at = 1, time.perf_counter() + WARM_SECONDS
    while time.perf_counter() < warm_at:
        repeats = max(1, round(SAMPLE_SECONDS / sample(repeats)))
    return statistics.median(sample(repeats) for _ in range(SAMPLES))


def compare(product: dict[str, Any], device: torch.device) -> bool:
    name, order, ours = product["type"], product["order"], product["flops"]
    if ours is None:
        print(f"{name:5} {product['reason']}")
        return True
    wait = torch.cuda.synchronize if device.type == "cuda" else torch.cpu.synchronize
    try:
        theirs = 2 * order**3 / steady_seconds(torch_product(name, order, device), lambda: wait(device))
    except RuntimeError as error:
        print(f"{name:5} PyTorch failed: {error}")
        return False
    close = abs(ours / theirs - 1) <= TOLERANCE
    row = f"{name:5} {order:6} {ours / 1e12:10.3f} {theirs / 1e12:10.3f} {ours / theirs:6.3f}"
    print(row if close else f"{row}  over 5% apart")
    return close


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="gpu", help="gpu, gpu:N or cpu")
    parser.add_argument(
        "--types",
        default=(),
        type=lambda text: text.split(","),
        help="only these products on a GPU, as tf32,fp8",
    )
    parser.add_argument("--save", metavar="FILE", help="keep the probe, as headroom probe --save does")
    arguments = parser.parse_args()
    probe = headroom.probe(device=arguments.device, types=arguments.types)
    print(probe, end="\n\n", flush=True)
    if arguments.save:
        headroom.write_probe(arguments.save, probe)
    measured = probe.gpus[0] if probe.gpus else probe.cpu
    device = torch.device("cuda", measured["index"]) if probe.gpus else torch.device("cpu")
    print(f"Tera-operations a second, with PyTorch {torch.__version__}")
    print(f"{'type':5} {'order':>6} {'probe':>10} {'PyTorch':>10} {'ratio':>6}")
    close = [compare(product, device) for product in measured["products"]]
    return 0 if all(close) and probe.passed and not measured.get("failures") else 1


if __name__ == "__main__":
    sys.exit(main())
