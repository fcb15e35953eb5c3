import threading

import pytest

import headroom

torch = pytest.importorskip("torch")

from references import assert_near, holes, normal  # noqa: E402
from torch.nn.functional import scaled_dot_product_attention as sdpa  # noqa: E402


@pytest.fixture
def any_size(monkeypatch):
    """Calls that are quick enough for a test are too small to gain."""
    monkeypatch.setattr("headroom._accelerate.attention._why_slower", lambda *call: None)


@pytest.fixture
def qkv(torch_device, any_size):
    return normal(torch_device, *[(2, 2, 20, 16)] * 3)


def test_a_function_imported_beforehand_is_routed(qkv):
    from torch.nn.attention.bias import causal_lower_right

    q, k, v = qkv
    mask, bias = holes(20, 20).to(q.device), causal_lower_right(5, 20)
    with headroom.accelerate() as calls:
        outs = sdpa(q, k, v, mask, scale=0.1), sdpa(query=q[:, :, :5], key=k, value=v, attn_mask=bias)
    assert (calls.routed, calls.left) == (2, {})
    assert torch.equal(outs[0], headroom.scaled_dot_product_attention(q, k, v, mask, scale=0.1))
    assert_near(outs[1], sdpa(q[:, :, :5].cpu().double(), k.cpu().double(), v.cpu().double(), bias))
    assert calls.routed == 2


def test_training_is_routed(qkv):
    q, k, v = (x.requires_grad_() for x in qkv)
    with headroom.accelerate() as calls:
        (gradient,) = torch.autograd.grad(sdpa(q, k, v, is_causal=True).sum(), k)
        sdpa(q, k, v, dropout_p=0.1).sum().backward()
    assert (calls.routed, calls.left) == (2, {})
    exact = sdpa(q.double(), k.double(), v.double(), is_causal=True)
    torch.testing.assert_close(gradient, torch.autograd.grad(exact.sum(), k)[0], atol=5e-3, rtol=5e-3)


def test_a_large_call_is_routed_and_a_tiny_one_is_not(torch_device):
    (q,) = normal(torch_device, (1, 1, 1024, 64) if torch_device == "cpu" else (4, 16, 2048, 64))
    with headroom.accelerate() as calls:
        sdpa(q, q, q, is_causal=True)
        sdpa(*[q[:1, :1, :2]] * 3)
    assert (
        str(calls)
        == "Calls through Headroom: 1. Left to PyTorch: 1.\n       1  the call is too small to gain"
    )


@pytest.mark.parametrize(
    ("reason", "change", "options"),
    [
        ("dropout", lambda x: x, {"dropout_p": 0.5}),
        ("float64", lambda x: x.double(), {}),
        ("head size", lambda x: x.repeat(1, 1, 1, 17), {}),
        ("scale", lambda x: x, {"scale": -1.0}),
        ("nested", lambda x: torch.nested.nested_tensor(list(x)), {}),
    ],
)
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_what_headroom_cannot_take_is_left_to_pytorch(qkv, reason, change, options):
    qkv = [change(x) for x in qkv]
    torch.manual_seed(0)
    expected = sdpa(*qkv, **options)
    torch.manual_seed(0)
    with headroom.accelerate() as calls:
        out = sdpa(*qkv, **options)
    torch.testing.assert_close(out[0], expected[0], atol=0, rtol=0, equal_nan=True)
    assert out.requires_grad == expected.requires_grad
    assert calls.routed == 0
    assert [reason in text for text in calls.left.elements()] == [True]


def test_fp32_is_routed_on_a_gpu_only_under_autocast(qkv, torch_device):
    qkv = [x.float() for x in qkv]
    with headroom.accelerate() as calls:
        sdpa(*qkv)
        with torch.autocast(torch_device, torch.bfloat16):
            assert sdpa(*qkv).dtype is torch.bfloat16
    assert calls.routed == (2 if torch_device == "cpu" else 1)


def test_a_bad_call_raises_what_pytorch_raises_and_the_block_ends(qkv):
    q, k, v = qkv
    with pytest.raises(RuntimeError) as raised, headroom.accelerate() as calls:
        sdpa(q, k, v, torch.ones(3, 3, dtype=torch.bool, device=q.device))
    assert not isinstance(raised.value, headroom.Error)
    sdpa(q, k, v)
    assert (calls.routed, calls.left.total()) == (0, 1)
    assert not torch.overrides.has_torch_function([q])


def test_blocks_nest_and_belong_to_their_thread(qkv):
    def in_a_thread(function):
        thread = threading.Thread(target=function)
        thread.start()
        thread.join()

    def entering():
        with outer:
            sdpa(*qkv)

    with headroom.accelerate() as outer:
        with headroom.accelerate() as inner, outer:
            sdpa(*qkv)
        sdpa(*qkv)
        in_a_thread(lambda: sdpa(*qkv))
        in_a_thread(entering)
    assert (outer.routed, inner.routed) == (3, 1)


@torch.no_grad()
def test_pytorchs_own_layers_are_routed(qkv):
    x, padding = qkv[0][0], ~holes(2, 20).to(qkv[0].device)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).to(x).eval()
    expected = layer(x, src_key_padding_mask=padding)
    with torch.device(x.device), headroom.accelerate() as calls:
        out = layer(x, src_key_padding_mask=padding)
        assert layer.self_attn(x, x, x)[1].shape == (2, 20, 20)
    torch.testing.assert_close(out, expected, atol=1e-5 if x.is_cpu else 1e-2, rtol=0)
    assert calls.routed == 1
    assert ["need_weights" in text for text in calls.left.elements()] == [True]


@torch.no_grad()
def test_compiled_code_is_routed_only_inside_the_block(qkv):
    graphs, layer = [], torch.nn.MultiheadAttention(16, 2).to(qkv[0]).eval()

    def backend(graph, _inputs):
        graphs.append(graph.code)
        return graph

    def model(q, k, v):
        x = sdpa(q, k, v, is_causal=True)[0]
        return layer(x, x, x, need_weights=False)[0]

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    for _ in range(2):
        with headroom.accelerate():
            inside = compiled(*qkv)
        assert_near(inside, compiled(*qkv))
    assert [code.count("torch.ops.headroom") for code in graphs] == [2, 0]


def test_a_block_may_open_inside_compiled_code(qkv):
    def model(q, k, v):
        with headroom.accelerate() as calls:
            out = sdpa(q * 2, k, v)
        return out + 1, calls

    torch.compiler.reset()
    out, calls = torch.compile(model, backend="eager")(*qkv)
    assert torch.equal(out, model(*qkv)[0])
    assert calls.routed == 1
    assert not torch.overrides.has_torch_function([out])


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_stays_pytorchs(qkv, strict):
    class Model(torch.nn.Module):
        def forward(self, q, k, v):
            return sdpa(q, k, v)

    with headroom.accelerate():
        program = torch.export.export(Model(), tuple(qkv), strict=strict)
    assert "aten.scaled_dot_product_attention" in program.graph_module.code


@pytest.mark.parametrize(
    ("q", "k", "masked", "reason"),
    [
        ((4, 16, 2048, 64), (4, 16, 2048, 64), True, None),
        ((4, 16, 1024, 64), (4, 16, 1024, 64), False, "too small"),
        ((64, 32, 4, 128), (64, 8, 4096, 128), False, "16 query rows"),
        ((64, 32, 5, 128), (64, 8, 4096, 128), False, None),
        ((512, 16, 64, 64), (512, 16, 64, 64), True, "64 tokens"),
        ((512, 16, 64, 64), (512, 16, 64, 64), False, None),
        ((512, 12, 256, 32), (512, 12, 256, 32), False, "up to 32"),
        ((4, 12, 4096, 32), (4, 12, 4096, 32), False, None),
    ],
)
def test_where_pytorch_is_as_fast_on_a_gpu(q, k, masked, reason):
    from headroom._accelerate.attention import _why_slower_on_gpu

    q, k = (torch.empty(shape, device="meta") for shape in (q, k))
    why = _why_slower_on_gpu(q, k, torch.ones(1, 1) if masked else None)
    assert why is None if reason is None else reason in why


@pytest.mark.parametrize("compiled", [False, True])
def test_the_output_has_pytorchs_layout(qkv, compiled):
    q, k, v = (x.transpose(1, 2).contiguous().transpose(1, 2) for x in qkv)
    mask = holes(2, 20, 20).to(q.device)
    cases = [qkv, (q, k, v), (q, k, v[..., :8]), (q, k[:1], v[:1]), (q, k[:, :1], v[:, :1])]
    cases += [(q[None], k[None], v[None]), (q[0], k[0], v[0]), (q, k, v, mask), (*qkv, mask[0])]
    for case in cases:
        torch.compiler.reset()
        function = (lambda *x: sdpa(*x)) if compiled else sdpa
        function = torch.compile(function, fullgraph=True, backend="aot_eager", disable=not compiled)
        with headroom.accelerate() as calls:
            out = function(*case)
        expected = sdpa(*case)
        assert calls.routed == 1
        steps = [
            [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1]
            for x in (out, expected)
        ]
        assert steps[0] == steps[1], [x.shape for x in case]


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_fused_paths_run_as_outside_the_block(any_size):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).eval()
    encoder, attention = torch.nn.TransformerEncoder(layer, 1).eval(), layer.self_attn
    x, padding = torch.randn(2, 6, 16), torch.arange(6) >= torch.tensor([[4], [6]])
    nested, forward = torch.nested.nested_tensor([x[0, :4], x[1]]), type(layer).forward
    for run in (
        lambda: attention(x, x, x, need_weights=False)[0],
        lambda: attention(nested, nested, nested, need_weights=False)[0].to_padded_tensor(0),
        lambda: encoder(nested).to_padded_tensor(0),
        lambda: encoder(x, src_key_padding_mask=padding),
        torch.autocast("cpu")(lambda: encoder(x)),
    ):
        with headroom.accelerate() as calls:
            out = run()
        torch.testing.assert_close(out, run(), atol=0, rtol=0, check_stride=True)
        assert ["fused" in text for text in calls.left.elements()] == [True]
    assert type(layer).forward is forward


@torch.no_grad()
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_layer_is_scripted_inside_the_block():
    layer, x = torch.nn.MultiheadAttention(16, 2, batch_first=True).eval(), torch.randn(2, 6, 16)
    with headroom.accelerate():
        out = torch.jit.script(layer)(x, x, x)
    torch.testing.assert_close(out, layer(x, x, x))


@torch.no_grad()
@pytest.mark.parametrize("crosses", [False, True])
def test_a_layer_with_padding_compiles_whole(any_size, crosses):
    layer, x = torch.nn.MultiheadAttention(16, 2, batch_first=True).eval(), torch.randn(2, 6, 16)
    inputs = (x + 1 if crosses else x), x, x
    options = {"key_padding_mask": torch.arange(6) >= torch.tensor([[4], [6]]), "need_weights": False}
    torch.compiler.reset()
    with headroom.accelerate() as calls:
        out = torch.compile(layer, fullgraph=True, backend="aot_eager")(*inputs, **options)[0]
    torch.testing.assert_close(out, layer(*inputs, **options)[0])
    torch.compiler.reset()  # Whether a compiled layer takes its fused path depends on PyTorch's version.
    assert (
        out.stride()
        == torch.compile(layer, fullgraph=True, backend="aot_eager")(*inputs, **options)[0].stride()
    )
    assert calls.routed + calls.left.total() == 1
    assert calls.routed or not crosses


def test_training_on_a_gpu_is_left_to_pytorch_where_that_is_faster():
    from headroom._accelerate.attention import _why_slower_to_train, _why_slower_with_a_mask

    assert _why_slower_to_train(128, 8192, is_hopper=True) is None
    assert _why_slower_to_train(64, 512, is_hopper=False) is None
    assert "head sizes 64 and 128" in _why_slower_to_train(96, 512, is_hopper=True)
    assert "long sequences" in _why_slower_to_train(128, 2048, is_hopper=False)
    assert "bias" in _why_slower_with_a_mask(torch.zeros(1, 4, 8, 8))
    assert _why_slower_with_a_mask(torch.zeros(2, 1, 8, 8).expand(2, 4, 8, 8)) is None
    assert _why_slower_with_a_mask(torch.zeros(1, 4, 8, 8, dtype=torch.bool)) is None
