"""Every entry point is right under every tracer, or refuses it. Traces are run on new values."""

import contextlib
import functools

import numpy as np
import pytest

import headroom
from support import random_walk

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
FakeTensorMode = pytest.importorskip("torch._subclasses.fake_tensor").FakeTensorMode
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode
TorchDispatchMode = pytest.importorskip("torch.utils._python_dispatch").TorchDispatchMode
tree_map_only = pytest.importorskip("torch.utils._pytree").tree_map_only

pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning",
    "ignore::DeprecationWarning",
    "ignore::FutureWarning",
    "ignore::UserWarning",
)


class Draw:
    """Inputs of fixed shapes, whose values differ between seeds 0 and 1."""

    def __init__(self, seed, device):
        self.seed, self.device, self.generator = seed, device, torch.Generator().manual_seed(seed)

    def normal(self, *shape, dtype=torch.float64):
        return torch.randn(shape, generator=self.generator).to(self.device, dtype)

    def heads(self, *shape):
        return self.normal(*shape, 8, dtype=torch.float32 if self.device == "cpu" else torch.float16)

    def qkv(self, *shape):
        return [self.heads(*shape) for _ in "qkv"]

    def integers(self, *choices):
        return torch.tensor(choices[self.seed], dtype=torch.int32, device=self.device)

    def offsets(self):
        return self.integers([0, 2, 6], [0, 5, 6])

    def lengths(self):
        return self.integers([5, 2], [1, 4])

    def real(self):
        return torch.arange(6, device=self.device) < self.lengths()[:, None]


def decode(q, k_cache, v_cache, k, v, lengths, rows):
    caches = k_cache.clone(), v_cache.clone()
    out = headroom.flash_attn_with_kvcache(q, *caches, k, v, cache_seqlens=lengths, cache_batch_idx=rows)
    return torch.cat([out, *caches], 1)


def hook(q, k, v, real):
    """What a model does with an attention implementation."""
    mask = headroom.transformers.make_mask(2, 6, 6, attention_mask=real, device=q.device)
    return headroom.transformers._attention(None, q, k, v, mask)[0]


def sweep(close):
    table = headroom.sweep(close, long="close > sma(5)", as_frame=False, device="cpu")
    return torch.tensor(table["total_return"].tolist())


@functools.cache
def factors():
    return headroom.factorize(np.eye(4) + np.eye(4, k=1), device="cpu")


sdpa = headroom.scaled_dot_product_attention
OPS = {
    "attend": (headroom.attend, lambda d: [*d.qkv(6, 2), d.offsets()]),
    "attend, listed offsets": (
        lambda q, cut: headroom.attend(q, q, q, [0, cut, 6]),
        lambda d: [d.heads(6, 2), d.integers(2, 5).cpu()],
    ),
    "attend, padded": (
        lambda q, k, v, lengths: headroom.attend(q, k, v, seqlens_q=lengths),
        lambda d: [*d.qkv(2, 6, 2), d.lengths()],
    ),
    "flash_attn_func": (headroom.flash_attn_func, lambda d: d.qkv(2, 6, 2)),
    "flash_attn_varlen_func": (
        lambda q, k, v, offsets: headroom.flash_attn_varlen_func(q, k, v, offsets, offsets, 6, 6),
        lambda d: [*d.qkv(6, 2), d.offsets()],
    ),
    "attend, masked": (
        lambda q, mask, slopes, sinks: headroom.attend(q, q, q, mask=mask, alibi_slopes=slopes, sinks=sinks),
        lambda d: [
            d.heads(2, 6, 2),
            *(d.normal(*shape, dtype=torch.float32) for shape in ((6, 6), (2,), (2,))),
        ],
    ),
    "attend, paged": (
        lambda q, k, v, table: headroom.attend(q, k, v, block_table=table),
        lambda d: [*d.qkv(2, 6, 2), d.integers([[0], [1]], [[1], [0]])],
    ),
    "sdpa": (sdpa, lambda d: d.qkv(2, 2, 6)),
    "sdpa, boolean mask": (sdpa, lambda d: [*d.qkv(2, 2, 6), d.real()[:, None, None]]),
    "sdpa, additive mask": (
        sdpa,
        lambda d: [*d.qkv(2, 2, 6), torch.where(d.real(), 0, torch.finfo().min)[:, None, :, None]],
    ),
    "transformers": (hook, lambda d: [*d.qkv(2, 2, 6), d.real()]),
}
UNTRACEABLE = {
    "solve": (headroom.solve, lambda d: [d.normal(4, 4), d.normal(4)]),
    "solve, NumPy's matrix": (lambda b: headroom.solve(np.eye(4), b), lambda d: [d.normal(4)]),
    "solve, sparse": (
        lambda a: torch.as_tensor(headroom.solve(a, np.ones(4), storage="sparse")),
        lambda d: [d.normal(4, 4).cpu()],
    ),
    "factorize": (lambda a, b: headroom.factorize(a).solve(b), lambda d: [d.normal(4, 4), d.normal(4)]),
    "Factorization.solve": (lambda b: factors().solve(b), lambda d: [d.normal(4).cpu()]),
    "flash_attn_with_kvcache": (
        decode,
        lambda d: [
            d.heads(2, 1, 2),
            *d.qkv(2, 6, 2)[:2],
            *d.qkv(2, 1, 2)[:2],
            d.lengths(),
            d.integers([0, 1], [1, 0]),
        ],
    ),
    "sweep": (sweep, lambda d: [torch.tensor(random_walk(50, d.seed))]),
}
ENTRIES = OPS | UNTRACEABLE


@pytest.fixture(params=ENTRIES)
def entry(request):
    if request.param == "transformers":
        pytest.importorskip("transformers")
        pytest.importorskip("headroom.transformers")
    return request.param


def case(entry, device):
    function, inputs = ENTRIES[entry]
    first, second = (tuple(inputs(Draw(seed, device))) for seed in (0, 1))
    return lambda *tensors: function(*tensors), first, second


def assert_same(actual, expected):
    """On a GPU, the order of a sum depends on where the keys lie."""
    tolerance = 2 * torch.finfo(expected.dtype).eps if expected.is_cuda else 0
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


class Wrapper(torch.Tensor):
    """A subclass without memory of its own, as distributed and quantised tensors are."""

    def __new__(cls, inner):
        self = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), dtype=inner.dtype, device=inner.device
        )
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, arguments, options=None):
        arguments, options = tree_map_only(cls, lambda x: x.inner, (arguments, options or {}))
        return tree_map_only(torch.Tensor, cls, op(*arguments, **options))


class Recorder(TorchDispatchMode):
    """The least that a tracer can be."""

    def __init__(self, function, inputs):
        super().__init__()
        self.steps, self.inputs = [], inputs
        with self:
            self.output = function(*inputs)

    def __torch_dispatch__(self, op, types, arguments, options=None):
        self.steps.append((op, (arguments, options or {}), op(*arguments, **options or {})))
        return self.steps[-1][2]

    def __call__(self, *inputs):
        new = dict(zip(map(id, self.inputs), inputs, strict=True))
        for op, given, olds in self.steps:
            arguments, options = tree_map_only(torch.Tensor, lambda x: new.get(id(x), x), given)
            news = op(*arguments, **options)
            new.update(zip(map(id, olds), news, strict=True) if type(news) is tuple else [(id(olds), news)])
        return new[id(self.output)]


def exported(function, inputs, strict):
    class Module(torch.nn.Module):
        def forward(self, *tensors):
            return function(*tensors)

    return torch.export.export(Module(), inputs, strict=strict).module()


def compiled(function, inputs):
    torch.compiler.reset()
    function = torch.compile(function, backend="aot_eager")
    function(*inputs)
    return function


def mapped(function, inputs):
    return lambda *others: torch.vmap(function)(*map(torch.stack, zip(inputs, others, strict=True)))[1]


TRACERS = {
    "make_fx": lambda f, inputs: make_fx(f)(*inputs),
    "make_fx, fake": lambda f, inputs: make_fx(f, tracing_mode="fake")(*inputs),
    "make_fx, symbolic": lambda f, inputs: make_fx(f, tracing_mode="symbolic")(*inputs),
    "make_fx, pre_dispatch": lambda f, inputs: make_fx(f, pre_dispatch=True)(*inputs),
    "jit.trace": lambda f, inputs: torch.jit._trace.trace(f, inputs, check_trace=False),
    "export": functools.partial(exported, strict=False),
    "export, strict": functools.partial(exported, strict=True),
    "compile": compiled,
    "vmap": mapped,
    "functionalize": lambda f, _: torch.func.functionalize(f),
    "dispatch mode": Recorder,
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_is_right_or_refused(torch_device, entry, tracer):
    function, first, second = case(entry, torch_device)
    expected = function(*second)
    assert (function(*first) - expected).abs().max() > 0.02
    outcome = contextlib.nullcontext()
    if tracer == "export, strict" and entry not in OPS:
        outcome = pytest.raises(torch._dynamo.exc.TorchDynamoException)
    elif tracer != "compile" and entry in UNTRACEABLE:
        outcome = pytest.raises(headroom.InputError, match="traced")
    with outcome:
        assert_same(TRACERS[tracer](function, first)(*second), expected)


def test_flops_can_be_counted(torch_device, entry):
    function, inputs, _ = case(entry, torch_device)
    with FlopCounterMode(display=False):
        out = function(*inputs)
    assert_same(out, function(*inputs))


def each_replaced(inputs, change, floating=False):
    for i, tensor in enumerate(inputs):
        if tensor.is_floating_point() or not floating:
            yield *inputs[:i], change(tensor), *inputs[i + 1 :]


def test_a_subclass_is_right_or_refused_in_any_place(torch_device, entry):
    function, inputs, _ = case(entry, torch_device)
    for changed in each_replaced(inputs, lambda x: torch.nn.Parameter(x, requires_grad=False)):
        assert_same(function(*changed), function(*inputs))
    for changed in each_replaced(inputs, Wrapper):
        if entry in UNTRACEABLE:
            with pytest.raises(headroom.InputError, match="Wrapper"):
                function(*changed)
        else:
            assert_same(function(*changed), function(*inputs))


def test_tensors_without_values_give_none(entry):
    function, inputs, _ = case(entry, "cpu")
    shape, fake = function(*inputs).shape, FakeTensorMode()
    for mode, change in (contextlib.nullcontext(), lambda x: x.to("meta")), (fake, fake.from_tensor):
        changed = [change(tensor) for tensor in inputs]
        if entry == "attend, listed offsets":
            changed[1] = 2
        with pytest.raises(headroom.InputError) if entry in UNTRACEABLE else contextlib.nullcontext(), mode:
            assert function(*changed).shape == shape


@pytest.mark.parametrize("name", ["attend", "sdpa, boolean mask", "solve", "flash_attn_with_kvcache"])
@pytest.mark.parametrize("kind", [lambda x: x, lambda x: torch.nn.Parameter(x)])
def test_one_meta_tensor_is_refused(name, kind):
    function, (first, *rest), _ = case(name, "cpu")
    for changed in each_replaced(rest, lambda x: x.to("meta")):
        with pytest.raises(headroom.InputError, match="meta"), torch.no_grad():
            function(kind(first), *changed)


def test_derivatives_are_refused_at_any_depth(entry):
    function, (x, *rest), _ = case(entry, "cpu")

    def total(x):
        return function(x, *rest).sum()

    def tangent(f, x):
        return torch.func.jvp(f, (x,), (x,))[1]

    for derive in (
        lambda: torch.func.grad(total)(x),
        lambda: torch.func.grad(lambda x: torch.vmap(total)(x[None]).sum())(x),
        lambda: torch.vmap(total)(x[None].requires_grad_()),
        lambda: tangent(total, x),
        lambda: tangent(torch.vmap(total), x[None]),
        lambda: tangent(lambda x: tangent(lambda y: y * total(x), torch.ones(())), x),
    ):
        with pytest.raises(headroom.InputError, match=r"gradient|traced"):
            derive()


def negated(tensor):
    """The same values, from memory that holds their opposites."""
    return tensor if tensor.dtype is torch.bool else (-tensor)._neg_view()


def zero(tensor):
    return torch._efficientzerotensor(tensor.shape, dtype=tensor.dtype, device=tensor.device)


def test_no_argument_loses_its_negation(torch_device, entry):
    function, inputs, _ = case(entry, torch_device)
    for changed in each_replaced(inputs, negated):
        assert_same(function(*changed), function(*inputs))


@pytest.mark.parametrize(
    "name", ["attend, padded", "flash_attn_func", "sdpa, additive mask", "Factorization.solve"]
)
def test_a_zero_tensor_reads_as_zeros(torch_device, name):
    function, inputs, _ = case(name, torch_device)
    for lazy, plain in zip(each_replaced(inputs, zero), each_replaced(inputs, torch.zeros_like), strict=True):
        assert_same(function(*lazy), function(*plain))


@pytest.mark.parametrize("change", [negated, zero])
def test_a_flagged_cache_is_read_but_not_appended_to(torch_device, change):
    q, k_cache, v_cache, k, v, lengths, _ = case("flash_attn_with_kvcache", torch_device)[1]
    flagged = change(v_cache)
    plain = v_cache if change is negated else torch.zeros_like(v_cache)
    outs = (headroom.flash_attn_with_kvcache(q, k_cache, cache) for cache in (flagged, plain))
    assert_same(*outs)
    with pytest.raises(headroom.InputError, match="cannot be appended"):
        headroom.flash_attn_with_kvcache(q, k_cache, flagged, k, v, cache_seqlens=lengths)


@pytest.mark.parametrize("tracer", ["make_fx, symbolic", "jit.trace"])
@pytest.mark.parametrize("function", [headroom.attend, headroom.flash_attn_func])
def test_a_trace_keeps_no_layout_and_no_length(torch_device, tracer, function):
    draw = Draw(0, torch_device)
    first = draw.heads(3, 6, 2), *(x[:, :6] for x in draw.qkv(3, 9, 2)[:2])
    traced = TRACERS[tracer](lambda q, k, v: function(q, k, v), first)
    wider = draw.heads(3, 6, 2), *(x[:, :6] for x in draw.qkv(3, 11, 2)[:2])
    for second in draw.qkv(3, 6, 2), wider, (draw.heads(4, 5, 2), *draw.qkv(4, 7, 2)[:2]):
        assert_same(traced(*second), function(*second))


def test_a_whole_model_can_be_exported():
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("headroom.transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=10, use_cache=False, **sizes)
    model = transformers.AutoModel.from_config(config, attn_implementation="headroom").eval()
    first, second = ((torch.arange(12).view(2, 6) % 10, Draw(seed, "cpu").real()) for seed in (0, 1))
    with torch.no_grad():
        program = torch.export.export(model, first, strict=False).module()
        torch.testing.assert_close(program(*second)[0], model(*second)[0])


@pytest.mark.parametrize("name", ["attend", "sdpa", "solve", "flash_attn_with_kvcache"])
def test_symbolic_trace_is_refused(name):
    function, inputs, _ = case(name, "cpu")
    with pytest.raises(headroom.InputError, match="symbolic_trace"):
        torch.fx.symbolic_trace(lambda x: function(x, *inputs[1:]))


@pytest.mark.parametrize("name", ["attend", "attend, padded", "solve", "factorize", "sweep", "decode"])
def test_a_jax_tracer_is_refused_in_any_place(name):
    jax = pytest.importorskip("jax")
    if name == "decode":
        q, k_cache, v_cache, _, _, lengths, _ = case("flash_attn_with_kvcache", "cpu")[1]
        inputs = q, k_cache, v_cache, lengths

        def function(*arrays):
            return headroom.flash_attn_with_kvcache(*arrays[:3], cache_seqlens=arrays[3])
    else:
        function, inputs, _ = case(name, "cpu")
    for kind in np.asarray, jax.numpy.asarray, torch.as_tensor:
        arrays = [kind(x.numpy()) for x in inputs]
        for i, x in enumerate(inputs):
            with pytest.raises(headroom.InputError, match="traced"):
                jax.jit(lambda x, a=arrays, i=i: function(*a[:i], x, *a[i + 1 :]))(x.numpy())


def test_a_cuda_graph_is_right_or_refused(gpu, entry):
    function, inputs, second = case(entry, "cuda")
    if not inputs[0].is_cuda:
        pytest.skip("its tensors are in host memory")
    expected, graph = function(*second), torch.cuda.CUDAGraph()
    if entry == "flash_attn_with_kvcache" or (entry in OPS and "listed" not in entry):
        with torch.cuda.graph(graph):
            out = function(*inputs)
        for tensor, values in zip(inputs, second, strict=True):
            tensor.copy_(values)
        graph.replay()
        assert_same(out, expected)
    else:
        with torch.cuda.graph(graph), pytest.raises(headroom.InputError, match="CUDA graph"):
            function(*inputs)
