import itertools
import random

import pytest

import headroom
from support import DELAY_CYCLES, run_python

torch = pytest.importorskip("torch")

from references import assert_near, band, holes, normal  # noqa: E402

sdpa = headroom.scaled_dot_product_attention
torch_sdpa = torch.nn.functional.scaled_dot_product_attention


def assert_as_in_torch(q, k, v, mask=None, **options):
    exact_mask = mask.double() if mask is not None and mask.is_floating_point() else mask
    exact = (x.cpu().double() for x in (q, k, v))
    expected = torch.nn.functional.scaled_dot_product_attention(*exact, exact_mask, **options)
    mask = None if mask is None else mask.to(q.device)
    assert_near(headroom.scaled_dot_product_attention(q, k, v, mask, **options), expected)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("q_shape", "k_shape", "enable_gqa"),
    [
        ((2, 4, 70), (2, 4, 70), False),
        ((2, 4, 5), (2, 2, 90), True),
        ((2, 4, 90), (2, 1, 5), False),
        ((2, 1, 9), (1, 3, 20), False),
        ((2, 3, 2, 9), (3, 2, 9), False),
        ((3, 9), (3, 7), False),
        ((9,), (12,), False),
        ((0, 2, 9), (0, 2, 9), False),
        ((2, 2, 0), (2, 2, 9), False),
    ],
)
def test_sdpa_takes_the_shapes_of_torch(torch_device, q_shape, k_shape, enable_gqa, is_causal):
    q, k, v = normal(torch_device, (*q_shape, 32), (*k_shape, 32), (*k_shape, 32))
    assert_as_in_torch(q, k, v, is_causal=is_causal, scale=0.1, enable_gqa=enable_gqa)


def test_sdpa_follows_padding_causal_masks_and_windows(torch_device):
    q, k, v = normal(torch_device, (3, 4, 40, 32), *[(3, 2, 40, 32)] * 2)
    right = (torch.arange(40) < torch.tensor([40, 13, 0])[:, None])[:, None, None]
    left, causal = right.flip(-1), band(40, 40, -1, 0)
    masks = right, left, causal, left & causal, right & causal, left & band(40, 40, 5, 0), band(40, 40, 3, 6)
    for mask in *masks, right & right.mT, right.mT, left.repeat(1, 4, 1, 1):
        assert_as_in_torch(q, k, v, mask, enable_gqa=True)
        assert_as_in_torch(q, k, v, torch.where(mask, 0, -torch.inf).to(q.dtype), enable_gqa=True)


def test_sdpa_follows_any_window_with_any_padding(torch_device):
    rng = random.Random(0)
    for _ in range(150):
        keys = rng.randint(1, 24)
        queries, places = rng.choice([keys, rng.randint(1, keys)]), torch.arange(keys)
        ends = torch.tensor([sorted(rng.choices(range(keys + 1), k=2)) for _ in range(4)])
        starts, stops = ends[:, :1] * rng.randint(0, 1), ends[:, 1:]
        real = ((places >= starts) & (places < stops))[:, None, None]
        mask = real & band(queries, keys, rng.randint(-1, 9), rng.choice([0, rng.randint(-1, 9)]))
        q, k, v = normal(torch_device, (4, 2, queries, 8), *[(4, 1, keys, 8)] * 2)
        assert_as_in_torch(q, k, v, mask, enable_gqa=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_rows_of_the_lowest_number_are_those_of_torch(torch_device, dtype):
    heads_type = torch.bfloat16 if (torch_device, dtype) == ("cuda", torch.float32) else dtype
    q, k, v = normal(torch_device, (3, 4, 12, 16), *[(3, 2, 12, 16)] * 2, dtype=heads_type)
    real = (torch.arange(12) >= torch.tensor([0, 5, 12])[:, None])[:, None, None]
    causal = band(12, 12, -1, 0)

    def lowest(seen):
        return torch.zeros(seen.shape, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)

    # In the sum, what both masks hide overflows to -inf.
    for mask in lowest(real), lowest(real & causal), lowest(real.mT), lowest(real) + lowest(causal):
        assert_as_in_torch(q, k, v, mask, enable_gqa=True)
    assert_as_in_torch(q, k, v, lowest(real & causal).masked_fill(~causal, -torch.inf), enable_gqa=True)
    assert_as_in_torch(q[None], k[None], v[None], lowest(real[1, 0, 0] & causal), enable_gqa=True)


def test_sdpa_follows_autocast():
    q, k, v = normal("cpu", *[(2, 2, 9, 8)] * 3)
    with torch.autocast("cpu", torch.bfloat16):
        out = headroom.scaled_dot_product_attention(q, k, v.bfloat16())
    assert torch.equal(out, headroom.scaled_dot_product_attention(q.bfloat16(), k.bfloat16(), v.bfloat16()))
    mask = torch.where(band(9, 9, -1, 0) & (torch.arange(9) > 3), 0, torch.finfo().min)
    with torch.autocast("cpu", torch.bfloat16):
        out = headroom.scaled_dot_product_attention(q, k, v, mask)
        assert_near(out, torch.nn.functional.scaled_dot_product_attention(q, k, v, mask).double())
        with pytest.raises(headroom.InputError, match="float32"):
            headroom.scaled_dot_product_attention(q.double(), k.double(), v.double())


def test_compiles_without_a_graph_break():
    def layer(x, lengths):
        x = headroom.flash_attn_func(x, x, x, causal=True, window_size=(3, 0), softcap=2.0)
        x = headroom.attend(x, x, x, seqlens_q=lengths, pads_left=True, window=(2, 1))
        x = headroom.attend(
            x, x, x, mask=x[:, None, None, :, 0, 0] > 0, sinks=[0.5, 1, 2], alibi_slopes=x[0, 0, :, 0]
        )
        x = headroom.scaled_dot_product_attention(x, x, x, x[..., :3] > 0)
        return headroom.scaled_dot_product_attention(x, x, x, is_causal=True)

    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for x in normal("cpu", (2, 9, 3, 8), (2, 12, 3, 8)):
        assert torch.equal(compiled(x, torch.tensor([9, 4])), layer(x, torch.tensor([9, 4])))


def test_the_package_imports_neither_torch_nor_transformers():
    program = "import sys, headroom; print({'torch', 'transformers'} & set(sys.modules))"
    assert run_python("-c", program).stdout.strip() == "set()"


def test_every_small_mask(torch_device):
    masks = torch.tensor(list(itertools.product([False, True], repeat=9))).view(-1, 1, 3, 3)
    assert_as_in_torch(*normal(torch_device, *[(512, 1, 3, 8)] * 3), masks)


@pytest.mark.parametrize("kind", ["boolean", "bias", "float32 bias"])
def test_a_mask_broadcasts_along_any_axes(torch_device, kind):
    q, k, v = normal(torch_device, (2, 4, 140, 64), (2, 2, 270, 64), (2, 2, 270, 32))
    shapes = *itertools.product((1, 2), (1, 4), (1, 140), (1, 270)), (140, 270), (4, 140, 270)
    for shape in shapes:
        mask = holes(*shape)
        if kind != "boolean":
            bias = normal("cpu", shape, dtype=q.dtype if kind == "bias" else torch.float32)[0]
            mask = bias.masked_fill(~mask, -torch.inf)
        assert_as_in_torch(q, k, v, mask, enable_gqa=True)
    assert_as_in_torch(q, k, v, mask.permute(2, 1, 0).contiguous().permute(2, 1, 0), enable_gqa=True)


def test_a_document_mask(torch_device):
    documents = torch.arange(5).repeat_interleave(torch.tensor([130, 1, 260, 9, 200]))
    mask = (documents == documents[:, None]) & band(600, 600, -1, 0)
    assert_as_in_torch(*normal(torch_device, *[(1, 2, 600, 64)] * 3), mask)


def test_masks_of_fewer_and_more_batch_axes(torch_device):
    for shape in (3, 1, 5, 5), (2, 1, 1, 5, 5), (2, 3, 2, 1, 5), (5, 5):
        assert_as_in_torch(*normal(torch_device, *[(2, 3, 2, 5, 8)] * 3), holes(*shape))
    assert_as_in_torch(*normal(torch_device, (3, 5, 8), (3, 7, 8), (3, 7, 4)), holes(3, 5, 7))
    assert_as_in_torch(*normal(torch_device, (5, 8), (7, 8), (7, 4)), holes(5, 7))


@pytest.mark.parametrize(("queries", "keys"), [(5, 140), (70, 70), (9, 4)])
@pytest.mark.filterwarnings("ignore:Lower right causal bias")
def test_a_causal_bias(torch_device, queries, keys):
    from torch.nn.attention.bias import causal_lower_right, causal_upper_left

    q, k, v = normal(torch_device, (2, 2, queries, 32), *[(2, 2, keys, 32)] * 2)
    torch.compiler.reset()
    compiled = torch.compile(sdpa, fullgraph=True, backend="aot_eager")
    for bias, diagonal in (causal_upper_left, 0), (causal_lower_right, keys - queries):
        seen = torch.ones(queries, keys, dtype=torch.bool).tril(diagonal)
        expected = torch_sdpa(*(x.cpu().double() for x in (q, k, v)), seen)
        assert_near(sdpa(q, k, v, bias(queries, keys)), expected)
        assert_near(compiled(q, k, v, bias(queries, keys)), expected)
    with pytest.raises(headroom.InputError, match="attn_mask is"):
        sdpa(q, k, v, causal_lower_right(2, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dropout_p": -0.1}, "dropout"),
        ({"attn_mask": torch.ones(2, 2, dtype=torch.int64)}, "boolean or floating"),
        ({"attn_mask": torch.ones(3, 2, dtype=torch.bool)}, "does not broadcast"),
        ({"attn_mask": torch.ones(2, 2, 2, 2, 2)}, "does not broadcast"),
        ({"attn_mask": torch.eye(2).to_sparse()}, "to_dense"),
        ({"attn_mask": torch.eye(2, dtype=torch.bool), "is_causal": True}, "cannot be combined"),
    ],
)
def test_what_is_not_supported_is_named(options, message):
    with pytest.raises(headroom.InputError, match=message):
        sdpa(*normal("cpu", *[(2, 2, 2, 8)] * 3), **options)


@pytest.mark.parametrize("length", [9, 130])
def test_a_warm_call_only_allocates(torch_device, length):
    def work(function, *tensors, **options):
        function(*tensors, **options)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            function(*tensors, **options)
        return [event.name for event in profile.events() if event.name.startswith("aten::")]

    qkv, q, k = normal(torch_device, (2, length, 3, 4, 8), (2, 4, length, 8), (2, 2, length, 8))
    mask = holes(2, 1, 1, length).to(torch_device)
    for names in (
        work(headroom.flash_attn_func, *qkv.unbind(2)),
        work(sdpa, *qkv.permute(2, 0, 3, 1, 4)),
        work(sdpa, q, q, q, is_causal=True),
        work(sdpa, q[:, :, :1], k[:, :, :5], k[:, :, :5], enable_gqa=True),
        work(sdpa, q, k, k, mask, enable_gqa=True),
    ):
        assert names
        assert [name for name in names if "empty" not in name] == []


def test_the_output_lies_as_the_query_does(torch_device):
    (q,) = normal(torch_device, (2, 9, 4, 16))
    torch.compiler.reset()
    for function in sdpa, torch.compile(sdpa, fullgraph=True, backend="aot_eager"):
        for query in q, q.transpose(1, 2):
            assert function(query, query, query).stride() == query.stride()
        assert function(query, query, query[..., :8]).transpose(1, 2).is_contiguous()


def test_the_ops_are_well_formed_and_take_their_first_arguments_alone(torch_device):
    pytest.importorskip("headroom.torch")
    q, k, v = normal(torch_device, (2, 4, 4, 16), (2, 4, 2, 16), (2, 4, 2, 8))
    mask, ops = holes(4, 4).to(torch_device), torch.ops.headroom
    torch.library.opcheck(ops.attend.default, (q, k, v, None, None), {"mask": mask})
    arguments = *(x.transpose(1, 2) for x in (q, k, v)), mask, False, None, None, True
    torch.library.opcheck(ops.attend_heads_first.default, arguments, {"tokens_first": True})
    assert ops.attend_heads_first(*arguments).is_contiguous()


def test_a_cuda_graph_reads_the_mask_in_each_replay(gpu):
    q, k, v = normal("cuda", *[(2, 4, 300, 64)] * 3)
    mask, graph = torch.ones(2, 1, 300, 300, dtype=torch.bool, device="cuda"), torch.cuda.CUDAGraph()
    sdpa(q, k, v, mask)
    with torch.cuda.graph(graph):
        out, short = sdpa(q, k, v, mask), sdpa(*[q.view(2, 40, 30, 64)] * 3)
    for seen in holes(2, 1, 300, 300), band(300, 300, 20, 0):
        mask.copy_(seen)
        graph.replay()
        assert_near(out, torch_sdpa(q.double(), k.double(), v.double(), mask))
        assert_near(short, torch_sdpa(*[q.view(2, 40, 30, 64).double()] * 3))


def test_a_mask_is_read_without_waiting(gpu):
    q, k, v = normal("cuda", *[(2, 4, 300, 64)] * 3)
    ready, stream = holes(2, 1, 300, 300).cuda(), torch.cuda.Stream()
    expected, mask = sdpa(q, k, v, ready), torch.zeros_like(ready)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        sdpa(q, k, v, mask)  # So that this stream has its memory.
        torch.cuda._sleep(10 * DELAY_CYCLES)
        mask.copy_(ready)
        out = sdpa(q, k, v, mask)
        assert not stream.query()
        assert torch.equal(out, expected)


def test_only_attend_refuses_a_mask_that_could_be_of_the_batch_or_the_heads():
    q, mask = torch.randn(2, 2, 5, 8), holes(2, 5, 5)
    assert_as_in_torch(q, q, q, mask)
    with pytest.raises(headroom.InputError, match="the batch or the heads"):
        headroom.attend(*[q.transpose(1, 2)] * 3, mask=mask)


def test_keys_and_values_of_different_heads_are_named_as_given():
    q = torch.randn(1, 4, 5, 8)
    with pytest.raises(headroom.InputError, match=r"key is \[1, 2, 5, 8\] and value \[1, 1, 5, 8\]"):
        headroom.scaled_dot_product_attention(q, q[:, :2], q[:, :1], enable_gqa=True)
