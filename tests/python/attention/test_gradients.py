"""Gradients against PyTorch's own autograd of plain attention, in FP64 and in the tensors' type."""

import numpy as np
import pytest

import headroom
from support import offsets_of

torch = pytest.importorskip("torch")

from references import ahead, band, holes, normal  # noqa: E402
from torch.nn.functional import scaled_dot_product_attention as sdpa  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402


def plain(q, k, v, mask=None, sinks=None, *, seen=None, softcap=0, slopes=None, kept=None):
    """On [batch, length, heads, dim], with every step in the tensors' type. Returns the output and lse."""
    q, k, v = (x.repeat_interleave(q.size(2) // x.size(2), 2).transpose(1, 2) for x in (q, k, v))
    scores = q @ k.mT * q.size(-1) ** -0.5
    scores = softcap * (scores / softcap).tanh() if softcap else scores
    if slopes is not None:
        scores = scores - (slopes[:, None, None] * ahead(*scores.shape[-2:]).abs()).to(scores)
    scores = scores if mask is None else scores + mask.to(scores.dtype)
    scores = scores if seen is None else scores.masked_fill(~seen.to(q.device), -torch.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.to(scores)[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    is_empty = (scores == -torch.inf).all(-1, keepdim=True)
    scores = scores.masked_fill(is_empty, 0)
    weights = scores.softmax(-1).masked_fill(is_empty, 0)[..., : k.size(2)]
    weights = weights if kept is None else weights * kept.to(weights)
    return (weights @ v).transpose(1, 2), scores.logsumexp(-1).masked_fill(is_empty[..., 0], 0)


def gradients(function, inputs, dtype=None):
    """Of a random weighted sum of the outputs. Its weights are exact in every type."""
    inputs = [x.detach().to(dtype or x.dtype).requires_grad_() for x in inputs]
    outputs = function(*inputs)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
    weights = normal("cpu", *(x.shape for x in outputs), dtype=torch.bfloat16)
    return torch.autograd.grad(
        outputs, inputs, [w.flip(-1).to(x) for w, x in zip(weights, outputs, strict=True)]
    )


def assert_as_good(ours, theirs, inputs):
    """The error may be twice that of `theirs` in the same type, plus the noise of summing in FP32."""
    exact = gradients(theirs, inputs, torch.float64)
    for actual, same_type, expected, x in zip(
        gradients(ours, inputs), gradients(theirs, inputs), exact, inputs, strict=True
    ):
        assert (actual.shape, actual.dtype) == (x.shape, x.dtype)
        allowed = 2 * (same_type - expected).abs().max() + 4e-6 * expected.abs().max()
        assert (actual - expected).abs().max() <= allowed


@pytest.fixture(params=["best", "portable"])
def portable(request, torch_device):
    if request.param == "portable" and torch_device == "cpu":
        pytest.skip("the CPU has one kernel")
    return request.param == "portable"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("dim", "value_dim"), [(64, 64), (128, 128), (192, 128), (256, 256), (20, 20)])
def test_a_packed_batch_with_empty_sequences_and_rows_without_keys(
    torch_device, portable, dtype, dim, value_dim
):
    queries, keys = [90, 0, 40, 7], [130, 5, 25, 0]
    inputs = normal(torch_device, (1, 137, 4, dim), (1, 160, 2, dim), (1, 160, 2, value_dim), dtype=dtype)
    seen = torch.block_diag(*(band(q, k, 70, 0) for q, k in zip(queries, keys, strict=True)))

    def ours(q, k, v):
        offsets = offsets_of(queries), offsets_of(keys)
        return headroom.attend(q[0], k[0], v[0], *offsets, window=(70, 0), portable=portable, check=True)[
            None
        ]

    assert_as_good(ours, lambda *qkv: plain(*qkv, seen=seen)[0], inputs)


@pytest.mark.parametrize("shape", [(2, 4, 70, 90), (4, 70, 90), (2, 1, 1, 90), (70, 90)])
def test_a_bias_sinks_and_lse_with_softcap_and_alibi(torch_device, portable, shape):
    inputs = normal(torch_device, (2, 70, 4, 32), (2, 90, 2, 32), (2, 90, 2, 32), shape, (4,))
    slopes = torch.tensor([0.1, 0.05, 0.02, 0.0])
    options = {"causal": True, "softcap": 5.0, "return_lse": True, "portable": portable, "check": True}

    def ours(q, k, v, mask, sinks):
        return headroom.attend(q, k, v, mask=mask, sinks=sinks, alibi_slopes=slopes.to(q.device), **options)

    assert_as_good(ours, lambda *x: plain(*x, seen=band(70, 90, right=0), softcap=5.0, slopes=slopes), inputs)


@pytest.mark.parametrize("pads_left", [False, True])
def test_padding_may_hold_nan_and_gets_zeros(torch_device, pads_left):
    lengths = torch.tensor([50, 0, 17])
    real = torch.arange(50) < lengths[:, None]
    real = (real.flip(1) if pads_left else real).to(torch_device)
    inputs = normal(torch_device, *[(3, 50, 2, 16)] * 3)

    def ours(*qkv):
        out = headroom.attend(*(x + spoilt for x in qkv), seqlens_q=lengths, pads_left=pads_left)
        out.register_hook(lambda gradient: gradient + spoilt)
        return out

    spoilt = torch.where(real, 0, torch.nan)[..., None, None].to(inputs[0])
    assert_as_good(
        ours, lambda *qkv: plain(*qkv, seen=real[:, None, :, None] & real[:, None, None])[0], inputs
    )


def test_a_row_of_only_the_lowest_number_has_the_gradient_of_a_mean(torch_device):
    inputs = normal(torch_device, *[(1, 20, 1, 16)] * 3)
    mask = torch.zeros(20, 20, device=torch_device)
    mask[:5] = torch.finfo(mask.dtype).min
    dv = gradients(lambda *qkv: headroom.attend(*qkv, mask=mask), inputs)[2]
    expected = gradients(lambda *qkv: plain(*qkv, mask)[0], inputs, torch.float64)[2]
    torch.testing.assert_close(dv.double(), expected, atol=2e-3, rtol=2e-3)


def kept_weights(attend, q, keys):
    """What dropout multiplies each weight by, read from a call with equal scores and one-hot values."""
    v = torch.eye(keys).to(q)[None, :, None].expand(q.size(0), -1, q.size(2), -1)
    out = attend(torch.zeros_like(q), q.new_zeros(q.size(0), keys, *q.shape[2:]), v)
    return (out != 0).transpose(1, 2)


def test_dropout_follows_the_generator_and_is_the_same_in_both_passes(torch_device, portable):
    inputs = normal(torch_device, (2, 70, 2, 32), (2, 96, 2, 32), (2, 96, 2, 32))

    def seeded(*qkv):
        torch.manual_seed(3)
        return headroom.attend(*qkv, dropout=0.25, portable=portable, check=True)

    kept = kept_weights(seeded, inputs[0], 96)
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.01)
    assert not torch.equal(
        kept, kept_weights(lambda *qkv: headroom.attend(*qkv, dropout=0.25), inputs[0], 96)
    )
    assert_as_good(seeded, lambda *qkv: plain(*qkv, kept=kept.double() / 0.75)[0], inputs)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("entry", ["flash", "sdpa", "accelerate", "compiled"])
def test_dropout_is_the_same_under_checkpointing(torch_device, reentrant, entry, monkeypatch):
    monkeypatch.setattr("headroom._accelerate.attention._why_slower", lambda *call: None)
    function = {
        "flash": lambda *qkv: headroom.flash_attn_func(*qkv, 0.3),
        "sdpa": lambda *qkv: headroom.scaled_dot_product_attention(*qkv, None, 0.3),
        "accelerate": lambda *qkv: sdpa(*qkv, None, 0.3),
        "compiled": torch.compile(lambda *qkv: sdpa(*qkv, None, 0.3), backend="aot_eager"),
    }[entry]
    q, k, v = (x.requires_grad_() for x in normal(torch_device, *[(2, 8, 8, 16)] * 3))
    with headroom.accelerate():
        out = checkpoint(function, q, k, v, use_reentrant=reentrant)
        out.backward(out.detach())
    # The output is linear in v, so this holds only if both passes dropped the same weights.
    assert (v.grad * v).float().sum().item() == pytest.approx(out.float().square().sum().item(), rel=2e-3)


FLASH = {
    "func": lambda x: headroom.flash_attn_func(*x.unbind(2), causal=True, deterministic=True),
    "qkvpacked": lambda x: headroom.flash_attn_qkvpacked_func(x, causal=True),
    "kvpacked": lambda x: headroom.flash_attn_kvpacked_func(x[:, :, 0], x[:, :, 1:], causal=True),
    "varlen": lambda x, cu: headroom.flash_attn_varlen_func(*x.unbind(1), cu, cu, 40, 40, causal=True),
    "varlen_qkvpacked": lambda x, cu: headroom.flash_attn_varlen_qkvpacked_func(x, cu, 40, causal=True),
    "varlen_kvpacked": lambda x, cu: headroom.flash_attn_varlen_kvpacked_func(
        x[:, 0], x[:, 1:], cu, cu, 40, 40, causal=True
    ),
}


@pytest.mark.parametrize("name", FLASH)
def test_flash_attentions_functions(torch_device, name):
    offsets = torch.tensor([0, 40, 80, 120], dtype=torch.int32, device=torch_device)

    def ours(x):
        return (
            FLASH[name](x.flatten(0, 1), offsets).unflatten(0, (3, 40))
            if "varlen" in name
            else FLASH[name](x)
        )

    inputs = normal(torch_device, (3, 40, 3, 2, 32))
    assert_as_good(ours, lambda x: plain(*x.unbind(2), seen=band(40, 40, right=0))[0], inputs)


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 4, 30, 16)] * 3, {"is_causal": True}),
        ([(2, 4, 30, 16), (2, 4, 50, 16), (2, 4, 50, 8)], {"is_causal": True}),
        ([(2, 4, 50, 16), (2, 2, 30, 16), (2, 2, 30, 16)], {"is_causal": True, "enable_gqa": True}),
        ([(3, 2, 4, 30, 16), (2, 1, 50, 16), (2, 1, 50, 16), (2, 1, 30, 50)], {}),
        ([(30, 16), (50, 16), (50, 16)], {"attn_mask": holes(30, 50), "scale": 0.1}),
    ],
)
def test_pytorchs_signature(torch_device, shapes, options):
    options = {name: x.to(torch_device) if torch.is_tensor(x) else x for name, x in options.items()}
    inputs = normal(torch_device, *shapes)
    actual = gradients(lambda *x: headroom.scaled_dot_product_attention(*x, **options), inputs)
    expected = gradients(lambda *x: sdpa(*x, **options), inputs, torch.float64)
    tolerance = 1e-5 if torch_device == "cpu" else 1e-2
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance, check_dtype=False)


def test_the_output_of_a_training_call_is_laid_out_as_the_query(torch_device):
    (q,) = normal(torch_device, (2, 30, 4, 16))
    for query in q.requires_grad_(), q.transpose(1, 2):
        assert headroom.scaled_dot_product_attention(query, query, query).stride() == query.stride()


def test_gradients_repeat_bit_for_bit(torch_device):
    inputs = normal(torch_device, (1, 1500, 8, 64), (1, 1500, 1, 64), (1, 1500, 1, 64), (1500,))
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (gradients(lambda *x: headroom.attend(*x[:3], mask=x[3]), inputs) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, first, second))


def test_autocast_lowers_tensors_of_two_types(torch_device):
    q, k, v = normal(torch_device, *[(2, 20, 2, 16)] * 3, dtype=torch.bfloat16)
    with torch.autocast(torch_device, torch.bfloat16):
        actual = gradients(headroom.flash_attn_func, [q.float(), k.float(), v])
    assert [x.dtype for x in actual] == [torch.float32, torch.float32, torch.bfloat16]
    assert all(
        torch.equal(x.bfloat16(), y)
        for x, y in zip(actual, gradients(headroom.attend, [q, k, v]), strict=True)
    )


@pytest.mark.parametrize("entry", ["attend", "sdpa", "accelerate"])
def test_compiled_gradients_are_the_eager_ones(torch_device, entry, monkeypatch):
    monkeypatch.setattr("headroom._accelerate.attention._why_slower", lambda *call: None)

    def function(q, k, v, bias, sinks):
        if entry == "attend":
            return headroom.attend(q, k, v, mask=bias, sinks=sinks, dropout=0.2, causal=True, return_lse=True)
        call = sdpa if entry == "accelerate" else headroom.scaled_dot_product_attention
        return call(*(x.transpose(1, 2) for x in (q, k, v)), bias, 0.2) * sinks[0]

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager", dynamic=True)
    for length in 20, 33:
        inputs = normal(torch_device, *[(3, length, 2, 16)] * 3, (length, length), (2,))
        found = []
        for run in function, compiled:
            torch.manual_seed(0)
            with headroom.accelerate():
                found.append(gradients(run, inputs))
        torch.testing.assert_close(*found, atol=0, rtol=0)


def test_the_ops_are_well_formed_with_gradients(torch_device):
    import headroom.torch  # noqa: F401

    q, k, v, mask = (x.requires_grad_() for x in normal(torch_device, *[(2, 9, 2, 8)] * 3, (9, 9)))
    results = torch.library.opcheck(torch.ops.headroom.attend, (q, k, v, None, None), {"mask": mask})
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.usefixtures("gpu")
def test_a_cuda_graph_replays_both_passes_with_new_dropout():
    q, k, v = (x.requires_grad_() for x in normal("cuda", *[(300, 2, 64)] * 3))
    offsets = torch.tensor([0, 100, 300], dtype=torch.int32, device="cuda")

    def step():
        out = headroom.attend(q, k, v, offsets, causal=True, dropout=0.3)
        return out.detach(), torch.autograd.grad(out, v, out.detach())[0]

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        out, dv = step()
    outs = []
    for _ in range(2):
        graph.replay()
        outs.append(out.clone())
        assert (dv * v).float().sum().item() == pytest.approx(out.float().square().sum().item(), rel=2e-3)
    assert not torch.equal(*outs)


def test_what_has_no_gradient_runs_forward_and_says_so_backward(torch_device):
    q, pages = (x.requires_grad_() for x in normal(torch_device, (1, 4, 2, 8), (3, 4, 2, 8)))
    slopes = torch.ones(2, device=torch_device, requires_grad=True)
    outs = {
        "slopes": headroom.attend(q, q, q, alibi_slopes=slopes),
        "block table": headroom.attend(q, pages, pages, block_table=[[2, 0]], seqlens_k=[6]),
        "second": torch.autograd.grad(headroom.attend(q, q, q).sum(), q, create_graph=True)[0],
    }
    for cause, out in outs.items():
        with pytest.raises(headroom.InputError, match=cause):
            out.sum().backward()
    with pytest.raises(headroom.InputError, match="is_grads_batched"):
        torch.autograd.grad(headroom.attend(q, q, q), q, torch.stack([q, q]).detach(), is_grads_batched=True)
    with pytest.raises(headroom.InputError, match="scale gets no gradient"):
        headroom.scaled_dot_product_attention(q, q, q, scale=slopes[0])


def test_a_program_exported_without_gradients_can_be_trained(torch_device):
    class Layer(torch.nn.Module):
        def forward(self, q, kv):
            return headroom.scaled_dot_product_attention(q, kv, kv, is_causal=True)

    inputs = normal(torch_device, (2, 20, 16), (2, 30, 16))
    program = torch.export.export(Layer(), tuple(inputs)).module()
    assert_as_good(program, lambda q, kv: sdpa(q, kv, kv, is_causal=True), inputs)


@pytest.mark.parametrize("size", [6e4, torch.inf])
def test_the_check_lets_loss_scaling_see_an_overflow(torch_device, size):
    q, k, v = (x.half().requires_grad_() for x in normal(torch_device, *[(1, 40, 2, 16)] * 3))
    out = headroom.attend(q, k, v, causal=True, check=True)
    out.backward(torch.full_like(out, size))
    assert not v.grad.isfinite().all()


def test_numpys_arrays_get_the_gradients_of_tensors(device):
    inputs = normal("cpu", (2, 30, 4, 16), (2, 40, 2, 16), (2, 40, 2, 8), (30, 40), (4,), dtype=torch.float16)
    options = {
        "causal": True,
        "dropout": 0.1,
        "dropout_seed": 7,
        "seqlens_q": [30, 9],
        "seqlens_k": [40, 20],
        "device": device,
    }

    def function(q, k, v, mask, sinks):
        return headroom.attend(q, k, v, mask=mask, sinks=sinks, return_lse=True, **options)

    q, k, v, mask, sinks = arrays = [x.numpy() for x in inputs]
    out, lse = function(*arrays)
    d_out, d_lse = (
        x.flip(-1).half().numpy() for x in normal("cpu", out.shape, lse.shape, dtype=torch.bfloat16)
    )
    options |= {"mask": mask, "sinks": sinks}
    found = headroom.attend_backward(
        d_out, q, k, v, out, lse, d_lse=d_lse, mask_gradient=True, check=True, **options
    )
    with pytest.raises(headroom.InputError, match="lse must have the shape"):
        headroom.attend_backward(d_out, q, k, v, out, lse[..., 1:], **options)
    with pytest.raises(headroom.InputError, match="dropout_seed"):
        headroom.attend(q, k, v, dropout=0.1)
    del options["mask"], options["sinks"]
    for actual, expected in zip(found, gradients(function, inputs), strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), rtol=1e-3, atol=1e-4)
