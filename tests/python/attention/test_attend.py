import itertools

import numpy as np
import pytest

import headroom
from support import DELAY_CYCLES, offsets_of, run_python

torch = pytest.importorskip("torch")


def batch(device, queries=(70, 0, 1, 200), keys=None, dtype=torch.bfloat16, dim=64):
    generator = torch.Generator().manual_seed(0)
    keys = keys or queries
    q, k, v = (
        torch.randn(sum(lengths), heads, dim, generator=generator).to(device, dtype)
        for lengths, heads in ((queries, 4), (keys, 2), (keys, 2))
    )
    return q, k, v, *(torch.tensor(offsets_of(n), dtype=torch.int32, device=device) for n in (queries, keys))


def reference(q, k, v, cu_q, cu_k, causal=False, scale=None):
    """PyTorch's attention in FP64, and the logarithms of its denominators."""
    q, k, v = (
        x.cpu().double().repeat_interleave(q.shape[1] // x.shape[1], 1).transpose(0, 1) for x in (q, k, v)
    )
    outs, lses = [], []
    for rows, keys in zip(*(itertools.pairwise(cu.tolist()) for cu in (cu_q, cu_k)), strict=True):
        qi, ki, vi = q[:, slice(*rows)], k[:, slice(*keys)], v[:, slice(*keys)]
        mask = torch.ones(qi.shape[1], ki.shape[1], dtype=torch.bool)
        mask = mask.tril(ki.shape[1] - qi.shape[1]) if causal else mask
        outs.append(torch.nn.functional.scaled_dot_product_attention(qi, ki, vi, mask, scale=scale))
        scores = qi @ ki.mT * (scale or q.shape[-1] ** -0.5)
        lses.append(scores.masked_fill(~mask, -torch.inf).logsumexp(-1))
    return torch.cat(outs, 1).transpose(0, 1), torch.cat(lses, 1)


def assert_near(out, expected):
    assert out.shape == expected.shape
    bound = max(torch.finfo(out.dtype).eps, 2e-6) * expected.abs().max()
    assert (out.cpu().double() - expected).abs().max() <= bound


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("keys", "scale", "dim"), [(None, None, 64), ((90, 5, 130, 200), 0.05, 128)])
def test_agrees_with_torch_in_fp64(torch_device, dtype, causal, keys, scale, dim):
    inputs = batch(torch_device, keys=keys, dtype=dtype, dim=dim)
    out, lse = headroom.attend(*inputs, causal=causal, scale=scale, return_lse=True)
    expected, expected_lse = reference(*inputs, causal, scale)
    assert (out.dtype, out.device, lse.dtype) == (dtype, inputs[0].device, torch.float32)
    assert_near(out, expected)
    assert_near(lse, expected_lse)
    assert torch.equal(headroom.attend(*inputs, causal=causal, scale=scale, check=True), out)


def test_takes_numpy_arrays():
    inputs = batch("cpu", dtype=torch.float32)
    q, k, v, offsets, _ = (tensor.numpy() for tensor in inputs)
    out, lse = headroom.attend(
        np.asfortranarray(q), k, v, offsets.tolist(), causal=np.False_, return_lse=True
    )
    for actual, expected in zip((out, lse), reference(*inputs), strict=True):
        assert_near(torch.from_numpy(actual), expected)


def test_takes_views_and_any_offsets(torch_device):
    q, k, v, offsets, _ = batch(torch_device)
    expected = headroom.attend(q, k, v, offsets)
    assert torch.equal(headroom.attend(*torch.cat([q, k, v], 1).split([4, 2, 2], 1), offsets), expected)
    assert torch.equal(headroom.attend(q.mT.contiguous().mT, k, v, offsets), expected)
    strided = offsets.repeat_interleave(2)[::2]
    for form in offsets.long(), offsets.cpu(), offsets.tolist(), offsets.cpu().numpy(), strided:
        assert torch.equal(headroom.attend(q, k, v, form), expected)


def test_an_empty_batch(torch_device):
    assert headroom.attend(*batch(torch_device, (0,))).shape == (0, 4, 64)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda q, k, v, cu: (q[None], k, v, cu), "tokens, heads, dim"),
        (lambda q, k, v, cu: (q.double(), k.double(), v.double(), cu), "bfloat16, float16 or float32"),
        (lambda q, k, v, cu: (q, k.half(), v, cu), "k and q differ in type"),
        (lambda q, k, v, cu: (q, k, v[1:], cu), "only their head sizes may differ"),
        (lambda q, k, v, cu: (q, k, v, cu.float()), "int32 or int64"),
        (lambda q, k, v, cu: (q, k, v, [0, 2**32 + 1]), "int32 cannot hold"),
        (lambda q, k, v, cu: (q, k, v, cu[:0]), "cu_seqlens_q is empty"),
        (lambda q, k, v, cu: (q, k, v[0, 0, 0], cu), "has 0 axes"),
        (lambda q, k, v, cu: (q, k, v, [0, 999]), "end at 999"),
    ],
)
def test_bad_input_is_named(torch_device, spoil, message):
    with pytest.raises(headroom.InputError, match=message):
        headroom.attend(*spoil(*batch(torch_device)[:4]))


def test_gradients_matter_only_where_they_are_recorded():
    q, *rest = batch("cpu")
    expected = headroom.attend(q, *rest)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(headroom.InputError, match="gradient"):
        headroom.attend(torch.autograd.forward_ad.make_dual(q, q), *rest)
    q.requires_grad_()
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert torch.equal(headroom.attend(q, *rest), expected)


def test_the_op_is_well_formed(torch_device):
    pytest.importorskip("headroom.torch")
    torch.library.opcheck(torch.ops.headroom.attend.default, batch(torch_device), {"causal": True})


def test_compiles_without_a_graph_break(torch_device):
    def layer(q, k, v, cu_q, cu_k):
        return headroom.attend(q * 2, k, v, cu_q, cu_k, causal=True) * 2

    backend = "inductor" if torch_device == "cuda" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=backend)
    for lengths in (70, 0, 1, 200), (30, 50):
        inputs = batch(torch_device, lengths)
        assert torch.equal(compiled(*inputs), layer(*inputs))


def test_the_first_call_may_be_compiled():
    program = """
import headroom, torch
q = torch.ones(4, 1, 8)
compiled = torch.compile(lambda q: headroom.attend(q, q, q, [0, 4]), fullgraph=True, backend="eager")
print(compiled(q).sum().item())
"""
    assert float(run_python("-c", program).stdout) == 32


def test_tracers_see_the_op():
    from torch.fx.experimental.proxy_tensor import make_fx

    traced = make_fx(lambda *inputs: headroom.attend(*inputs))(*batch("cpu"))
    assert "headroom.attend" in traced.code
    assert headroom.attend(*batch("meta")).shape == (271, 4, 64)


def test_a_cuda_graph_replays_on_new_data(gpu):
    q, k, v, offsets, _ = batch("cuda")
    headroom.attend(q, k, v, offsets)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = headroom.attend(q, k, v, offsets, causal=True)
        with pytest.raises(headroom.InputError, match="CUDA graph"):
            headroom.attend(q, k, v, [0, 271])
    q.neg_()
    offsets.copy_(torch.tensor([0, 100, 150, 151, 271]))
    graph.replay()
    assert_near(out, reference(q, k, v, offsets, offsets, causal=True)[0])


def test_queues_on_the_current_stream_without_waiting(gpu):
    ready, *rest = batch("cuda")
    expected = headroom.attend(ready, *rest)
    q = torch.zeros_like(ready)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        headroom.attend(q, *rest)  # So that PyTorch holds memory for this stream.
        torch.cuda._sleep(10 * DELAY_CYCLES)
        q.copy_(ready)
        out = headroom.attend(q, *rest)
        assert not stream.query()
        assert torch.equal(out, expected)


def test_host_tensors_can_go_through_the_gpu(gpu):
    inputs = batch("cpu")
    assert_near(headroom.attend(*inputs, device="gpu"), reference(*inputs)[0])
