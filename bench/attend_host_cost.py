"""Times what a warm `headroom.attend` call costs the host, beside PyTorch's own attention on the same batch.

    python bench/attend_host_cost.py

On a GPU the calls are queued in short bursts, so none waits for the device. Without one, the batch is a
single token, and the times include its arithmetic.
"""

import statistics
import time
from collections.abc import Callable

import torch
from torch.nn.functional import scaled_dot_product_attention

import headroom

BURSTS = 50
CALLS = 100


def microseconds(call: Callable[[], object], wait: Callable[[], None]) -> list[float]:
    times = []
    for _ in range(BURSTS + 1):
        wait()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return times[1:]


def main() -> None:
    on_gpu = torch.cuda.is_available()
    device, tokens = ("cuda", 128) if on_gpu else ("cpu", 1)
    q, k, v = torch.randn(3, tokens, 1, 64, dtype=torch.bfloat16, device=device)
    offsets = torch.tensor([0, tokens], dtype=torch.int32, device=device)
    batch = [tensor[None] for tensor in (q, k, v)]
    heads_first = [tensor.transpose(1, 2) for tensor in batch]
    mask = torch.ones(tokens, tokens, dtype=torch.bool, device=device).tril()
    headroom.attend(q, k, v, offsets, check=True)
    calls: dict[str, Callable[[], object]] = {
        "headroom.attend": lambda: headroom.attend(q, k, v, offsets, offsets),
        "  with return_lse": lambda: headroom.attend(q, k, v, offsets, offsets, return_lse=True),
        "torch.ops.headroom.attend": lambda: torch.ops.headroom.attend(q, k, v, offsets, offsets),
        "headroom.flash_attn_func": lambda: headroom.flash_attn_func(*batch),
        "headroom's SDPA": lambda: headroom.scaled_dot_product_attention(*heads_first),
        "  with a mask": lambda: headroom.scaled_dot_product_attention(*heads_first, mask),
        "PyTorch's SDPA": lambda: scaled_dot_product_attention(*heads_first),
        "  with that mask": lambda: scaled_dot_product_attention(*heads_first, mask),
    }
    if on_gpu:
        calls["FlashAttention-2, packed"] = lambda: torch.ops.aten._flash_attention_forward(
            q, k, v, offsets, offsets, tokens, tokens, 0.0, False, False
        )
    print(f"Microseconds a call, on {torch.cuda.get_device_name() if on_gpu else 'the CPU'}")
    for name, call in calls.items():
        times = microseconds(call, torch.cuda.synchronize if on_gpu else lambda: None)
        print(f"{name:30} median {statistics.median(times):6.1f}   worst burst {max(times):6.1f}")


if __name__ == "__main__":
    main()
