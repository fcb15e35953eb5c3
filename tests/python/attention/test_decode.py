import inspect

import numpy as np
import pytest

import headroom
from headroom import flash_attn_with_kvcache


def exact(q, k, v, causal=False, window_size=(-1, -1), softcap=0.0, softmax_scale=None, slopes=0.0):
    """One sequence in FP64: the output [queries, heads, dim] and lse [heads, queries]."""
    q, k, v = (np.asarray(array, np.float64) for array in (q, k, v))
    k, v = (np.repeat(array, q.shape[1] // k.shape[1], axis=1) for array in (k, v))
    scores = np.einsum("qhd,khd->hqk", q, k) * (softmax_scale or q.shape[2] ** -0.5)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    ahead = np.arange(len(k)) - (np.arange(len(q))[:, None] + len(k) - len(q))
    scores = scores - np.reshape(slopes, (-1, 1, 1)) * abs(ahead)
    left, right = window_size[0], 0 if causal else window_size[1]
    weights = np.exp(scores) * (((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right)))
    totals = weights.sum(axis=2)
    return np.einsum("hqk,khd->qhd", weights / totals[..., None], v), np.log(totals)


def draw(*shape, seed=0, dtype=np.float16):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def test_has_flash_attentions_signature():
    names = """q k_cache v_cache k v rotary_cos rotary_sin cache_seqlens cache_batch_idx cache_leftpad
        block_table softmax_scale causal window_size softcap rotary_interleaved alibi_slopes num_splits
        return_softmax_lse"""
    assert list(inspect.signature(flash_attn_with_kvcache).parameters) == [*names.split(), "check"]


@pytest.mark.parametrize(
    "options",
    [{}, {"causal": True}, {"window_size": (9, 1)}, {"softcap": 1.5, "softmax_scale": 0.3}],
    ids=str,
)
def test_appends_to_pages_and_attends(torch, torch_device, options):
    def move(array):
        return torch.tensor(array, device=torch_device)

    lengths, table = [0, 37, 200], np.random.default_rng(0).permutation(3 * 30).reshape(3, 30)
    q, keys = draw(3, 3, 21, 72), draw(2, 3, 203, 7, 72, seed=1)
    pages = np.full((90, 2, 7, 7, 72), np.nan, np.float16)
    for row, length in enumerate(lengths):
        for key in range(length):
            pages[table[row, key // 7], :, key % 7] = keys[:, row, key]
    new = np.stack([keys[:, row, length : length + 3] for row, length in enumerate(lengths)], axis=1)
    cache = move(pages).unbind(1)
    where = {"cache_seqlens": move(lengths), "block_table": move(table)}
    out, lse = flash_attn_with_kvcache(
        move(q), *cache, *move(new), **where, **options, return_softmax_lse=True
    )
    for row, length in enumerate(lengths):
        expected_out, expected_lse = exact(q[row], *keys[:, row, : length + 3], **options)
        np.testing.assert_allclose(out[row].cpu(), expected_out, atol=3e-3)
        np.testing.assert_allclose(lse[row].cpu(), expected_lse, atol=1e-5)
    where["cache_seqlens"] += 3
    assert torch.equal(flash_attn_with_kvcache(move(q), *cache, **where, **options, check=True), out)


def test_steps_give_what_one_causal_call_gives():
    q, k, v = draw(3, 2, 20, 4, 24, dtype=np.float32)
    cache = np.full((2, 5, 4, 32, 24), np.nan, np.float32).swapaxes(2, 3)
    steps = [
        flash_attn_with_kvcache(
            q[:, [i]], *cache, k[:, [i]], v[:, [i]], cache_seqlens=i, cache_batch_idx=[4, 1]
        )
        for i in range(20)
    ]
    for row in 0, 1:
        np.testing.assert_allclose(np.hstack(steps)[row], exact(q[row], k[row], v[row], True)[0], atol=1e-5)
    np.testing.assert_array_equal(cache[0, [4, 1], :20], k)
    assert np.isnan(cache[:, [0, 2, 3]]).all()


def rotated(rows, angles, interleaved):
    """Each pair of elements is a complex number, turned by its angle."""
    half, rows = angles.shape[1], rows.astype(np.float64)
    real, imaginary = (np.s_[0 : 2 * half : 2], np.s_[1 : 2 * half : 2])
    real, imaginary = (real, imaginary) if interleaved else (np.s_[:half], np.s_[half : 2 * half])
    turned = (rows[..., real] + 1j * rows[..., imaginary]) * np.exp(1j * angles)[:, None]
    rows[..., real], rows[..., imaginary] = turned.real, turned.imag
    return rows


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_rotates_skips_left_padding_and_adds_alibi(torch, torch_device, interleaved, causal):
    def move(array):
        return torch.tensor(array, device=torch_device)

    q, k, v = draw(2, 3, 4, 64), draw(2, 3, 2, 64, seed=1), draw(2, 3, 2, 32, seed=2)
    k_cache, v_cache = draw(2, 90, 2, 64, seed=3), draw(2, 90, 2, 32, seed=4)
    angles, slopes = draw(90, 16, dtype=np.float32), abs(draw(2, 4, dtype=np.float32)) / 20
    lengths, leftpad = [70, 9], [20, 0]
    k_cache[0, :20] = v_cache[0, :20] = np.nan
    caches = move(k_cache), move(v_cache)
    out = flash_attn_with_kvcache(
        move(q),
        *caches,
        *map(move, (k, v, np.cos(angles), np.sin(angles), lengths)),
        cache_leftpad=leftpad,
        causal=causal,
        rotary_interleaved=interleaved,
        alibi_slopes=move(slopes),
    )
    for row, (start, stop) in enumerate(zip(leftpad, lengths, strict=True)):
        new_keys = rotated(k[row], angles[stop : stop + 3], interleaved)
        np.testing.assert_allclose(caches[0][row, stop : stop + 3].cpu(), new_keys, atol=3e-3)
        queries = rotated(q[row], angles[stop : stop + (3 if causal else 1)], interleaved)
        keys, values = (
            np.vstack([k_cache[row, start:stop], new_keys]),
            np.vstack([v_cache[row, start:stop], v[row]]),
        )
        expected = exact(queries, keys, values, causal, slopes=slopes[row])[0]
        np.testing.assert_allclose(out[row].cpu(), expected, atol=3e-3)


def test_reads_all_of_a_read_only_cache_by_default():
    q, cache = draw(1, 1, 2, 16)[..., ::2], draw(2, 1, 50, 2, 8)
    cache.flags.writeable = False
    np.testing.assert_allclose(flash_attn_with_kvcache(q, *cache)[0], exact(q[0], *cache[:, 0])[0], atol=1e-3)
    with pytest.raises(headroom.InputError, match="read-only"):
        flash_attn_with_kvcache(q, *cache, q, q, cache_seqlens=3)


NEW = {"k": draw(2, 1, 2, 8), "v": draw(2, 1, 2, 8)}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rotary_cos": draw(9, 4), "rotary_sin": draw(9, 4)}, "need k and v"),
        ({**NEW, "cache_seqlens": 1, "rotary_cos": draw(9, 4)}, "together"),
        ({**NEW, "cache_seqlens": 1, "rotary_cos": draw(9), "rotary_sin": draw(9)}, "rotary_cos must be"),
        ({**NEW, "cache_seqlens": 1, "rotary_cos": draw(9, 5), "rotary_sin": draw(9, 5)}, "rotary"),
        ({"cache_leftpad": [1]}, "cache_leftpad"),
        ({"alibi_slopes": np.ones(3)}, "alibi_slopes"),
        ({"k": NEW["k"], "cache_seqlens": 1}, "together"),
        (NEW, "need cache_seqlens"),
        ({**NEW, "cache_seqlens": 10}, "room for 10"),
        ({**NEW, "cache_seqlens": [0, 10]}, "sequence 1 has 10 cached"),
        ({**NEW, "cache_seqlens": 1, "cache_batch_idx": [1, 1]}, "two new keys"),
        ({**NEW, "v": draw(2, 1, 2, 8, dtype=np.float32), "cache_seqlens": 1}, "differ in type"),
        ({"cache_seqlens": -1}, "cache_seqlens is -1"),
        ({"cache_seqlens": [1, 2**32]}, "int32"),
        ({"cache_seqlens": [1.0, 2.0]}, "integers"),
        ({"cache_seqlens": [1]}, "each of 2 sequences"),
        ({"block_table": [[0], [2]]}, "is number 2, but the cache has 2"),
        ({"block_table": np.zeros((2, 0), int)}, "a row of pages"),
        ({"block_table": [[0], [1]], "cache_batch_idx": [0, 1]}, "cannot go with"),
        ({"softcap": -1.0}, "softcap"),
    ],
)
def test_refuses_bad_input_and_leaves_the_cache(options, cause):
    cache = np.zeros((2, 2, 10, 2, 8), np.float16)
    with pytest.raises(headroom.InputError, match=cause):
        flash_attn_with_kvcache(draw(2, 1, 2, 8), *cache, **options)
    assert not cache.any()


def test_refuses_gradients(torch):
    q = torch.zeros(1, 1, 2, 8, requires_grad=True)
    with pytest.raises(headroom.InputError, match="gradient"):
        flash_attn_with_kvcache(q, q, q)


@pytest.mark.parametrize("extra", ["nothing", "rotary", "alibi"])
def test_replays_from_a_cuda_graph_as_the_lengths_grow(torch, gpu, extra):
    q, k, v = torch.randn(3, 2, 1, 4, 128, device="cuda", dtype=torch.bfloat16)
    cache = torch.randn(2, 2, 900, 4, 128, device="cuda", dtype=torch.bfloat16)
    lengths = torch.tensor([5, 300], device="cuda", dtype=torch.int32)
    angles = torch.rand(900, 32, device="cuda", dtype=torch.bfloat16)
    options = {
        "nothing": {},
        "rotary": {"rotary_cos": angles.cos(), "rotary_sin": angles.sin()},
        "alibi": {"alibi_slopes": torch.rand(4, device="cuda") / 100},
    }[extra] | {"cache_seqlens": lengths}
    flash_attn_with_kvcache(q, *cache, k, v, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = flash_attn_with_kvcache(q, *cache, k, v, **options)
    lengths += 500
    graph.replay()
    assert torch.equal(cache[0, 1, 800, :, 64:], k[1, 0, :, 64:])
    assert torch.equal(cache[1, 1, 800], v[1, 0])
    assert torch.equal(out, flash_attn_with_kvcache(q, *cache, k, v, **options, check=True))
