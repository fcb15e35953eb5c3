import inspect
import itertools
import random

import numpy as np
import pytest

import headroom
from support import run_python

torch = pytest.importorskip("torch")


def normal(device, *shapes, dtype=None):
    generator = torch.Generator().manual_seed(0)
    dtype = dtype or (torch.float32 if device == "cpu" else torch.float16)
    return [torch.randn(shape, generator=generator).to(device, dtype) for shape in shapes]


def band(queries, keys, left=-1, right=-1):
    ahead = torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]
    return ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))


def reference(q, k, v, seen, scale=None, softcap=0):
    """On [..., length, heads, dim], in FP64. Returns the output and lse."""
    q, k, v = (
        x.cpu().double().repeat_interleave(q.shape[-2] // x.shape[-2], -2).transpose(-2, -3)
        for x in (q, k, v)
    )
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    scores = (softcap * (scores / softcap).tanh() if softcap else scores).masked_fill(~seen, -torch.inf)
    return (scores.softmax(-1).nan_to_num() @ v).transpose(-2, -3), scores.logsumexp(-1)


def assert_near(out, expected):
    tolerance = 1e-5 if out.dtype is torch.float32 else 2 * torch.finfo(out.dtype).eps
    torch.testing.assert_close(out.cpu().double(), expected, atol=tolerance, rtol=tolerance)


def assert_as_in_torch(q, k, v, mask=None, **options):
    exact_mask = mask.double() if mask is not None and mask.is_floating_point() else mask
    exact = (x.cpu().double() for x in (q, k, v))
    expected = torch.nn.functional.scaled_dot_product_attention(*exact, exact_mask, **options)
    mask = None if mask is None else mask.to(q.device)
    assert_near(headroom.scaled_dot_product_attention(q, k, v, mask, **options), expected)


@pytest.mark.parametrize("pads_left", [True, False])
@pytest.mark.parametrize("portable", [False, True])
def test_attend_skips_padding(torch_device, pads_left, portable):
    q, k, v = normal(torch_device, (3, 70, 4, 64), (3, 150, 2, 64), (3, 150, 2, 64))
    seqlens_q, seqlens_k = [70, 0, 9], [100, 5, 150]
    expected, expected_lse = torch.zeros(q.shape).double(), torch.full((3, 4, 70), -torch.inf).double()
    for i, (m, n) in enumerate(zip(seqlens_q, seqlens_k, strict=True)):
        rows, keys = (slice(70 - m, 70), slice(150 - n, 150)) if pads_left else (slice(m), slice(n))
        real = q[i, rows].clone(), k[i, keys].clone(), v[i, keys].clone()
        expected[i, rows], expected_lse[i, :, rows] = reference(*real, band(m, n, 40, 3), softcap=2)
        q[i] = k[i, :] = v[i, :] = torch.nan
        q[i, rows], k[i, keys], v[i, keys] = real
    options = {
        "pads_left": pads_left,
        "window": (40, 3),
        "softcap": 2,
        "portable": portable,
        "return_lse": True,
    }
    for form in list, np.array, lambda lengths: torch.tensor(lengths, device=torch_device):
        out, lse = headroom.attend(q, k, v, seqlens_q=form(seqlens_q), seqlens_k=form(seqlens_k), **options)
        assert_near(out, expected)
        torch.testing.assert_close(lse.cpu().double(), expected_lse, atol=2e-3, rtol=0)


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
def test_attend_takes_padded_arrays_of_other_libraries(library):
    xp = pytest.importorskip(library)
    q, k, v = normal("cpu", *[(2, 9, 2, 8)] * 3, dtype=torch.float16)
    arrays = [xp.asarray(x.numpy()) for x in (q, k, v)]
    for lengths in None, [9, 4]:
        expected = headroom.attend(q, k, v, seqlens_q=lengths, causal=True, return_lse=True)
        actual = headroom.attend(*arrays, seqlens_q=lengths, causal=True, return_lse=True)
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_allclose(np.asarray(ours), theirs.numpy(), atol=4e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seqlens_q": [5, 6]}, "seqlens_k is needed"),
        ({"seqlens_k": [5]}, "1 entries, but there are 2"),
        ({"seqlens_k": [5, 10]}, "is 10"),
        ({"seqlens_k": [-1, 9]}, "is -1"),
        ({"window": 5}, "pair"),
        ({"window": (-2, 0)}, "window"),
        ({"softcap": -1}, "softcap"),
        ({"cu_seqlens_k": [0, 2]}, "needs cu_seqlens_q"),
    ],
)
def test_attend_names_bad_options(options, message):
    with pytest.raises(headroom.InputError, match=message):
        headroom.attend(*normal("cpu", (2, 7, 1, 8), (2, 9, 1, 8), (2, 9, 1, 8)), **options)


LAYOUTS = {
    "contiguous": lambda x: x,
    "heads first": lambda x: x.transpose(1, 2).contiguous().transpose(1, 2),
    "part of a cache": lambda x: torch.cat([x * torch.nan, x, x * torch.nan], 1).chunk(3, 1)[1],
    "length first": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("queries", "keys"), [(1, 130), (70, 70), (90, 20), (3, 1)])
def test_flash_attn_func(torch_device, layout, queries, keys):
    q, k, v = map(LAYOUTS[layout], normal(torch_device, (3, queries, 4, 64), *[(3, keys, 2, 64)] * 2))
    assert_near(headroom.flash_attn_func(q, k, v), reference(q, k, v, band(queries, keys))[0])
    out, lse, _ = headroom.flash_attn_func(q, k, v, 0.0, 0.2, True, (30, 7), 5.0, None, True, True)
    expected, expected_lse = reference(q, k, v, band(queries, keys, 30, 0), 0.2, 5.0)
    assert_near(out, expected)
    torch.testing.assert_close(lse.cpu().double(), expected_lse, atol=5e-3, rtol=0)


def test_flash_attn_varlen_func(torch_device):
    q, k, v = normal(torch_device, (50, 4, 64), (90, 2, 64), (90, 2, 64))
    offsets = torch.tensor([[0, 20, 50], [0, 60, 90]], dtype=torch.int32, device=torch_device)
    out = headroom.flash_attn_varlen_func(q, k, v, *offsets, 30, 60, 0.0, 0.2, True, (9, -1), 5.0)
    seen = torch.block_diag(band(20, 60, 9, 0), band(30, 30, 9, 0))
    assert_near(out, reference(q, k, v, seen, 0.2, 5.0)[0])


def test_the_arguments_come_in_the_order_of_flash_attention():
    shared = "dropout_p softmax_scale causal window_size softcap alibi_slopes deterministic return_attn_probs"
    varlen = f"q k v cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k {shared} block_table"
    assert " ".join(inspect.signature(headroom.flash_attn_func).parameters) == f"q k v {shared}"
    assert " ".join(inspect.signature(headroom.flash_attn_varlen_func).parameters) == varlen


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


def test_a_mask_that_needs_a_gradient_is_refused():
    with pytest.raises(headroom.InputError, match="gradient"):
        headroom.scaled_dot_product_attention(
            *normal("cpu", *[(2, 2, 8)] * 3), torch.zeros(2, 2, requires_grad=True)
        )


def test_any_mask_is_followed_or_refused():
    q, k, v = normal("cpu", (2, 1, 3, 8), *[(2, 1, 3, 8)] * 2)
    masks = torch.tensor(list(itertools.product([False, True], repeat=9))).view(-1, 1, 3, 3)
    followed, rng = [], random.Random(0)
    for mask in masks:
        try:
            assert_as_in_torch(q, k, v, mask)
            followed.append(mask)
            assert_as_in_torch(q, k, v, torch.stack([mask, rng.choice(followed)]))
        except headroom.InputError as error:
            assert "attn_mask" in str(error)  # noqa: PT017
    assert 50 < len(followed) < len(masks)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("flash_attn_func", {"dropout_p": 0.1}),
        ("flash_attn_func", {"alibi_slopes": torch.ones(2)}),
        ("flash_attn_varlen_func", {"dropout_p": 0.1}),
        ("flash_attn_varlen_func", {"alibi_slopes": torch.ones(2)}),
        ("flash_attn_varlen_func", {"block_table": torch.ones(2, 2)}),
        ("scaled_dot_product_attention", {"dropout_p": 0.1}),
        ("scaled_dot_product_attention", {"attn_mask": torch.full((2, 2), -0.5)}),
        ("scaled_dot_product_attention", {"attn_mask": torch.ones(2, 2, dtype=torch.int64)}),
        ("scaled_dot_product_attention", {"attn_mask": torch.ones(3, 2, dtype=torch.bool)}),
        ("scaled_dot_product_attention", {"attn_mask": torch.eye(2, dtype=torch.bool)[:, None]}),
        ("scaled_dot_product_attention", {"attn_mask": torch.eye(2, dtype=torch.bool), "is_causal": True}),
    ],
)
def test_what_is_not_supported_is_named(function, options):
    offsets = ([0, 2], [0, 2], 2, 2) if "varlen" in function else ()
    with pytest.raises(headroom.InputError, match=next(iter(options))):
        getattr(headroom, function)(*normal("cpu", *[(2, 2, 2, 8)] * 3), *offsets, **options)


def test_the_usual_layouts_are_not_copied():
    def copies(function, *tensors, **options):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            function(*tensors, **options)
        return sum(event.name == "aten::clone" for event in profile.events())

    qkv, q, k, token = normal("cpu", (2, 9, 3, 4, 8), (2, 4, 9, 8), (2, 2, 9, 8), (2, 4, 1, 8))
    sdpa = headroom.scaled_dot_product_attention
    assert copies(headroom.flash_attn_func, *qkv.unbind(2)) == 0
    assert copies(sdpa, *qkv.permute(2, 0, 3, 1, 4)) == 0
    assert copies(sdpa, q, q, q, is_causal=True) == 0
    assert copies(sdpa, token, k[:, :, :5], k[:, :, :5], enable_gqa=True) == 0
    assert copies(sdpa, q, k, k, enable_gqa=True) == 1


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
        return headroom.scaled_dot_product_attention(x, x, x, is_causal=True)

    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for x in normal("cpu", (2, 9, 3, 8), (2, 12, 3, 8)):
        assert torch.equal(compiled(x, torch.tensor([9, 4])), layer(x, torch.tensor([9, 4])))


def test_the_package_imports_neither_torch_nor_transformers():
    program = "import sys, headroom; print({'torch', 'transformers'} & set(sys.modules))"
    assert run_python("-c", program).stdout.strip() == "set()"
