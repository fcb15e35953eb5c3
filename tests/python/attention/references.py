"""Inputs for attention on PyTorch's tensors, and what it should give."""

import torch


def normal(device, *shapes, dtype=None):
    generator = torch.Generator().manual_seed(0)
    dtype = dtype or (torch.float32 if device == "cpu" else torch.float16)
    return [torch.randn(shape, generator=generator).to(device, dtype) for shape in shapes]


def holes(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)) < 0.6


def ahead(queries, keys):
    return torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]


def band(queries, keys, left=-1, right=-1):
    distance = ahead(queries, keys)
    return ((left < 0) | (distance >= -left)) & ((right < 0) | (distance <= right))


def alibi(slopes, queries, keys):
    return -slopes.cpu().double()[..., None, None] * ahead(queries, keys).abs()


def reference(q, k, v, seen, scale=None, softcap=0, bias=0, sinks=None):
    """On [..., length, heads, dim], in FP64. Returns the output and lse."""
    q, k, v = (
        x.cpu().double().repeat_interleave(q.shape[-2] // x.shape[-2], -2).transpose(-2, -3)
        for x in (q, k, v)
    )
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    scores = (softcap * (scores / softcap).tanh() if softcap else scores) + bias
    scores = scores.masked_fill(~seen, -torch.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.cpu()[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    weights = scores.softmax(-1).nan_to_num()[..., : k.shape[-2]]
    return (weights @ v).transpose(-2, -3), scores.logsumexp(-1)


def assert_near(out, expected):
    tolerance = 1e-5 if out.dtype is torch.float32 else 2 * torch.finfo(out.dtype).eps
    torch.testing.assert_close(out.cpu().double(), expected.cpu().double(), atol=tolerance, rtol=tolerance)


def assert_both_near(actual, expected):
    assert_near(actual[0], expected[0])
    torch.testing.assert_close(actual[1].cpu().double(), expected[1], atol=5e-3, rtol=0)
