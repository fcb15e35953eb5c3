import numpy as np
import pytest

import headroom
from support import offsets_of

torch = pytest.importorskip("torch")

from references import alibi, assert_both_near, assert_near, band, holes, normal, reference  # noqa: E402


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
        ({"mask": torch.ones(7, 8, dtype=torch.bool)}, r"does not broadcast to \[2, 1, 7, 9\]"),
        ({"mask": torch.ones(1, 2, 1, 7, 9)}, "does not broadcast"),
        ({"mask": torch.ones(7, 9, dtype=torch.int32)}, "boolean or floating"),
        ({"dropout": 1.5}, "from 0 to 1"),
        ({"alibi_slopes": [1.0, 2.0]}, r"alibi_slopes is \[2\], but must be \[1\] or \[2, 1\]"),
        ({"sinks": []}, r"sinks is \[0\]"),
        ({"dropout_seed": -1}, "dropout_seed must be"),
        ({"block_table": [0, 1]}, "matrix"),
        ({"block_table": [[0]]}, "1 entries, but there are 2"),
        ({"block_table": [[0], [2]]}, "is number 2"),
        ({"block_table": [[0], [1]], "mask": torch.ones(7, 9)}, "cannot go with"),
        ({"window": 5}, "pair"),
        ({"window": (-2, 0)}, "window"),
        ({"softcap": -1}, "softcap"),
        ({"cu_seqlens_k": [0, 2]}, "needs cu_seqlens_q"),
    ],
)
def test_attend_names_bad_options(options, message):
    with pytest.raises(headroom.InputError, match=message):
        headroom.attend(*normal("cpu", (2, 7, 1, 8), (2, 9, 1, 8), (2, 9, 1, 8)), **options)


def test_attend_needs_as_many_sequences_of_keys_as_of_queries():
    with pytest.raises(headroom.InputError, match="q has 2 sequences, but k has 3"):
        headroom.attend(*normal("cpu", (2, 7, 1, 8), *[(3, 7, 1, 8)] * 2))


@pytest.mark.parametrize("length", [5, 127, 128])
def test_short_sequences_are_right_in_any_layout(torch_device, length):
    q, k, v = normal(torch_device, *[(3, length, 2, 64)] * 3)
    expected = reference(q, k, v, band(length, length, -1, 0))
    for _ in range(2):  # The second call reuses the first one's offsets.
        assert_both_near(headroom.attend(q, k, v, causal=True, return_lse=True), expected)
    heads_first = [x.transpose(1, 2).contiguous() for x in (q, k, v)]
    out = headroom.scaled_dot_product_attention(*heads_first, is_causal=True)
    assert_near(out.transpose(1, 2), expected[0])


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize(("dim", "value_dim"), [(64, 64), (192, 128), (20, 36)])
def test_a_mask_slopes_and_sinks_add_up(torch_device, portable, dim, value_dim):
    q, k, v = normal(torch_device, (2, 70, 4, dim), (2, 150, 2, dim), (2, 150, 2, value_dim))
    seen, (bias,) = holes(2, 1, 70, 150), normal(torch_device, (4, 70, 150))
    slopes, sinks = torch.rand(2, 4).to(torch_device) / 8, torch.randn(4).to(torch_device)
    seen[0, 0, 3] = False
    causal, sloped = band(70, 150, -1, 0), alibi(slopes, 70, 150)
    options = {"alibi_slopes": slopes, "sinks": sinks, "portable": portable, "return_lse": True}
    assert_both_near(
        headroom.attend(q, k, v, mask=seen.to(torch_device), causal=True, check=True, **options),
        reference(q, k, v, seen & causal, bias=sloped, sinks=sinks),
    )
    assert_both_near(
        headroom.attend(q, k, v, mask=bias, softcap=2, **options),
        reference(q, k, v, band(70, 150), softcap=2, bias=bias.cpu() + sloped, sinks=sinks),
    )


def test_a_block_table_stands_for_its_pages(torch_device):
    q, k, v = normal(torch_device, (2, 3, 4, 64), (8, 16, 2, 64), (8, 16, 2, 32))
    table, lengths = torch.tensor([[7, 2, 5], [0, 3, 1]], device=torch_device), [40, 17]
    real = (torch.arange(48) < torch.tensor(lengths)[:, None])[:, None, None]
    expected = reference(q, k[table].flatten(1, 2), v[table].flatten(1, 2), real)[0]
    on_device = torch.tensor(lengths, device=torch_device)
    assert_near(headroom.attend(q, k, v, seqlens_k=on_device, block_table=table), expected)
    out = headroom.attend(q.flatten(0, 1), k, v, [0, 3, 6], offsets_of(lengths), block_table=table.tolist())
    assert_near(out, expected.flatten(0, 1))


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
def test_other_libraries_have_masks_slopes_sinks_and_pages(library):
    xp = pytest.importorskip(library)
    tensors = normal("cpu", (2, 5, 2, 8), (2, 9, 1, 8), (2, 9, 1, 4), dtype=torch.float16)
    arrays = [xp.asarray(x.numpy()) for x in tensors]
    seen = holes(2, 1, 5, 9).numpy()
    for options in (
        {"mask": xp.asarray(seen), "alibi_slopes": [0.5, 0.25], "sinks": xp.asarray([1.0, -1.0])},
        {"mask": np.where(seen, 0.5, -np.inf)[..., ::-1]},
        {"block_table": xp.asarray([[1, 0], [0, 0]]), "seqlens_k": xp.asarray([12, 4])},
    ):
        expected = headroom.attend(*tensors, **options)
        assert (expected - headroom.attend(*tensors)).abs().max() > 0.1
        np.testing.assert_allclose(np.asarray(headroom.attend(*arrays, **options)), expected, atol=4e-3)
