"""Full-rate products against FP64 and PyTorch's plain ones."""

import math

import pytest

import headroom

torch = pytest.importorskip("torch")
linear = torch.nn.functional.linear


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def operands(rows, inputs, outputs, device="cuda", dtype=torch.bfloat16):
    return [
        torch.randn(shape, device=device).to(dtype) for shape in ((rows, inputs), (outputs, inputs), outputs)
    ]


def error_over_plain(*given, found=None):
    exact = linear(*(x.double() for x in given))
    found = headroom.full_rate_linear(*given) if found is None else found
    return float((found - exact).norm() / (linear(*given) - exact).norm())


@pytest.mark.parametrize("kind", ["normal", "positive", "outliers"])
@pytest.mark.parametrize("inputs", [64, 1000, 2048, 2049, 4096, 12288, 16384])
def test_the_error_is_near_the_plain_products(inputs, kind, gpu):
    x, weight, _ = operands(512, inputs, 1024)
    if kind == "positive":
        x, weight = x.abs(), weight.abs()
    if kind == "outliers":
        x[:, ::500] *= 3e4
        weight[::7, 3::900] *= 3e4
    assert error_over_plain(x, weight) <= 1.6


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("seed", range(30))
def test_nothing_overflows_or_vanishes_unless_the_plain_product_does(seed, dtype, gpu):
    torch.manual_seed(seed)
    top, inputs = int(math.log2(torch.finfo(dtype).max)), [3, 64, 700, 5000][seed % 4]
    shift = torch.randint(-top, top, (inputs,), device="cuda") * (seed % 3 == 0)

    def matrix(sign):
        powers = torch.randint(-top - 6, top + 1, (200, 1), device="cuda") + sign * shift
        powers -= torch.randint(0, 1 + seed * top // 20, (200, inputs), device="cuda")
        values = torch.rand(200, inputs, device="cuda").double() * 2 - seed % 2
        return (values * 2.0 ** powers.double()).clamp(-(2.0**top), 2.0**top).to(dtype)

    x, weight = matrix(1), matrix(-1)
    found, plain, exact = (
        headroom.full_rate_linear(x, weight),
        linear(x, weight),
        linear(x.double(), weight.double()),
    )
    terms = linear(x.double().abs(), weight.double().abs())
    # Whether FP32 overflows on its way to a cancelling sum depends on the order of the terms.
    is_settled = plain.isfinite() & (terms < 2.0**128)
    assert is_settled.any()
    assert ((found - exact).abs() <= 0.08 * terms + torch.finfo(dtype).tiny)[is_settled].all()


def test_nan_and_infinity_spread_as_in_the_plain_product(gpu):
    x, weight, bias = operands(40, 3000, 300)
    x[1, 7], x[2, 9], x[3, 2900], x[4], x[5, [0, 2500]] = math.nan, math.inf, -math.inf, 0, math.inf
    weight[10, 5], weight[11, 6], weight[12, 9], weight[13, 9], weight[14] = math.nan, math.inf, 0, 1e-30, 0
    bias[20], bias[21] = math.inf, math.nan
    found, plain = headroom.full_rate_linear(x, weight, bias), linear(x, weight, bias)
    torch.testing.assert_close(found, plain, equal_nan=True, rtol=0.02, atol=1)


def test_views_bands_and_empty_layers(torch_device):
    x, weight, bias = operands(70, 301, 45, torch_device)
    cases = [
        (x[:, 1:], weight[:, :300], bias),
        (x.view(7, 10, 301).transpose(0, 1), weight.T.contiguous().T),
        (x[0], weight),
    ]
    if torch_device == "cuda":
        cases.append(operands(140_000, 64, 24))
    for given in cases:
        assert error_over_plain(*given) <= 1.6
    assert headroom.full_rate_linear(x[:0], weight).shape == (0, 45)
    assert torch.equal(headroom.full_rate_linear(x[:, :0], weight[:, :0], bias), bias.expand(70, -1))


def test_bad_input_names_its_cause():
    x, weight, bias = operands(4, 8, 3, "cpu")
    for given, cause in [
        ((x.float(), weight), "bfloat16 or float16"),
        ((x, weight.half()), "weight is torch.float16"),
        ((x, weight.T), r"\[outputs, inputs\]"),
        ((x, weight, bias[:2]), r"bias is \[2\]"),
        (([1.0], weight), "tensors"),
    ]:
        with pytest.raises(headroom.InputError, match=cause):
            headroom.full_rate_linear(*given)
    with torch.enable_grad(), pytest.raises(headroom.InputError, match="no gradient"):
        headroom.full_rate_linear(x.requires_grad_(), weight)
    with pytest.raises(headroom.InputError, match="'force'"):
        headroom.accelerate(full_rate="yes")


def test_under_compile(torch_device):
    given = operands(64, 256, 128, torch_device)
    expected = headroom.full_rate_linear(*given)
    assert torch.equal(
        torch.compile(headroom.full_rate_linear, fullgraph=True, backend="aot_eager")(*given), expected
    )
    for full_rate in "force", True:
        torch.compiler.reset()
        layer = torch.compile(lambda *given: linear(*given), fullgraph=True, backend="aot_eager")
        with headroom.accelerate(full_rate=full_rate):
            assert torch.equal(layer(*given), expected if full_rate == "force" else linear(*given))


def test_a_cuda_graph_reads_new_weights(gpu):
    given = operands(64, 4096, 128)
    headroom.full_rate_linear(*given)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = headroom.full_rate_linear(*given)
    given[1].normal_(std=1000)
    graph.replay()
    assert torch.equal(out, headroom.full_rate_linear(*given))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_each_class_is_timed_once_and_takes_the_faster_way(is_compiled, gpu, monkeypatch):
    from headroom._accelerate import linear as route

    timed, time_both = [], route._time_both
    monkeypatch.setattr(route, "_gains", {})
    monkeypatch.setattr(
        route, "_time_both", lambda layer: timed.append(time_both(layer)) or layer.rows / 1024
    )
    x, weight, _ = operands(3000, 1024, 1024)
    state = torch.cuda.get_rng_state()
    torch.compiler.reset()
    layer = (
        torch.compile(lambda *given: linear(*given), fullgraph=True, backend="eager")
        if is_compiled
        else linear
    )
    with headroom.accelerate(full_rate=True) as block:
        outs = [layer(x[:rows], weight) for rows in (1100, 1200, 2500, 3000, 50)]
    for out, is_taken in zip(outs, [False, False, True, True, False], strict=True):
        assert torch.equal(out, (headroom.full_rate_linear if is_taken else linear)(x[: len(out)], weight))
    assert len(timed) == 2
    assert min(timed) > 0
    assert "from 2048 rows: full rate is 2.00x, so it runs" in repr(block)
    assert torch.equal(state, torch.cuda.get_rng_state())


def test_only_a_block_that_asks_routes_linear_layers(torch_device):
    layer, x = torch.nn.Linear(64, 64, device=torch_device), torch.randn(9, 64, device=torch_device)
    with headroom.accelerate() as outer, torch.autocast(torch_device, torch.bfloat16):
        with headroom.accelerate(full_rate="force") as inner:
            assert layer(x).dtype == torch.bfloat16
            with torch.enable_grad():
                assert layer(x).requires_grad
        layer(x)
    assert outer.routed == inner.routed == (torch_device == "cuda")
    assert outer.routed + outer.left.total() == 2


def test_a_pretrained_model_stays_as_near_to_fp32(gpu):
    transformers = pytest.importorskip("transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    sentences = [doc for name in headroom.__all__ if (doc := getattr(headroom, name).__doc__)]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(
        sentences, padding=True, truncation=True, return_tensors="pt"
    ).to("cuda")
    model, is_real = transformers.AutoModel.from_pretrained(name).float().cuda(), tokens.attention_mask.bool()
    exact = model(**tokens).last_hidden_state[is_real]
    plain = model.bfloat16()(**tokens).last_hidden_state[is_real]
    with headroom.accelerate(full_rate="force") as block:
        found = model(**tokens).last_hidden_state[is_real]
    assert block.routed >= 36
    assert (found - exact).norm() <= 1.3 * (plain - exact).norm()

    ratios = []
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(
                lambda own, given, out: ratios.append(error_over_plain(given[0], own.weight, own.bias))
            )
    model(**tokens)
    assert max(ratios) <= 1.6
