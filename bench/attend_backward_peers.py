"""Times Headroom's backward pass beside its peers, on the same random tensors in one run, and checks it.

    PYTHONPATH=build/python python bench/attend_backward_peers.py [--case short dense ...] [--device cpu]

Each call is `torch.autograd.grad` of one output, and on a GPU its time is that of all its kernels.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from attend_peers import CPU_SHAPES, GPU_SHAPES, PORTABLE, Calls, Shape, main, randn, runs
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import headroom

ENCODER = replace(GPU_SHAPES["short"], heads=12, dim=64, causal=False)
SHAPES = {
    **{case: GPU_SHAPES[case] for case in ("short", "mixed", "skewed", "dense")},
    "grouped": replace(GPU_SHAPES["mixed"], heads=32, key_heads=8),
    "encoder": ENCODER,
    "dropout": replace(ENCODER, dropout=0.1),
    **{case: GPU_SHAPES[case] for case in ("size64", "size96", "size256", "documents", "bias")},
}
SMALL_SHAPES = {case: CPU_SHAPES[case] for case in ("short", "mixed", "skewed", "dense", "documents", "bias")}


def backward_of(forward: Callable[[], list[Tensor]], inputs: list[Tensor]) -> Callable[[], object]:
    """The forward pass runs in the first call."""
    graph: list[list[Tensor]] = []

    def call() -> object:
        if not graph:
            outputs = forward()
            graph.extend((outputs, [torch.randn_like(out) for out in outputs]))
        return torch.autograd.grad(graph[0], inputs, graph[1], retain_graph=True)

    return call


def cpu_peer(shape: Shape, qkv: list[Tensor]) -> Callable[[], object]:
    """A call for each sequence, on tensors of its own, so that no gradient is copied."""
    parts = zip(*(x.detach().transpose(0, 1)[None].split(shape.lengths, 2) for x in qkv), strict=True)
    sequences = [[x.contiguous().requires_grad_() for x in one] for one in parts]
    return backward_of(
        lambda: [scaled_dot_product_attention(*one, is_causal=shape.causal) for one in sequences],
        list(itertools.chain(*sequences)),
    )


def backward_calls(shape: Shape, device: str) -> Calls:
    longest, key_heads = max(shape.lengths), shape.key_heads or shape.heads
    is_even = len(set(shape.lengths)) == 1
    tokens = (len(shape.lengths), longest) if is_even else (sum(shape.lengths),)
    qkv = [
        randn(device, *tokens, heads, shape.dim).requires_grad_()
        for heads in (shape.heads, key_heads, key_heads)
    ]
    offsets = torch.tensor([0, *itertools.accumulate(shape.lengths)], device=device, dtype=torch.int32)
    mask = shape.mask(shape, qkv[0]) if shape.mask else None
    bounds = (None, None) if is_even else (offsets, offsets)
    ragged = *bounds, longest, longest
    options = {"causal": shape.causal, "mask": mask, "dropout": shape.dropout}
    ours = partial(headroom.attend, *qkv, *bounds, device="auto" if device == "cuda" else "cpu", **options)

    def sdpa() -> Tensor:
        heads_first = (x.transpose(1, 2) for x in qkv)
        return scaled_dot_product_attention(
            *heads_first, mask, shape.dropout, shape.causal, enable_gqa=key_heads != shape.heads
        )

    forwards: dict[str, Callable[[], Tensor]] = {"Headroom": ours}
    if device == "cuda":
        forwards[PORTABLE] = partial(ours, portable=True)
    for name, forward in forwards.items():
        runs(name, backward_of(lambda forward=forward: [forward(check=True)], qkv))
    aten = torch.ops.aten
    if mask is not None or (device == "cpu" and is_even):
        forwards["SDPA"] = sdpa
    elif device == "cuda":
        forwards["FA2"] = lambda: aten._flash_attention_forward(
            *qkv, *ragged, shape.dropout, shape.causal, False
        )[0]
        forwards["cuDNN"] = (
            sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(sdpa)
            if is_even
            else lambda: aten._cudnn_attention_forward(
                *qkv, None, *ragged, True, shape.dropout, shape.causal, False
            )[0]
        )
    calls = {
        name: backward_of(lambda forward=forward: [forward()], qkv) for name, forward in forwards.items()
    }
    return calls if len(calls) > 1 else calls | {"SDPA": cpu_peer(shape, qkv)}


if __name__ == "__main__":
    main(__doc__, SHAPES, SMALL_SHAPES, backward_calls)
