import inspect

import pytest

import headroom

torch = pytest.importorskip("torch")

from references import alibi, assert_near, band, holes, normal, reference  # noqa: E402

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


def test_alibi_slopes(torch_device):
    q, k, v = normal(torch_device, (2, 30, 4, 64), *[(2, 50, 2, 64)] * 2)
    offsets = torch.tensor([[0, 30, 60], [0, 50, 100]], dtype=torch.int32, device=torch_device)
    for slopes in torch.rand(4, device=torch_device) / 4, torch.rand(2, 4, device=torch_device) / 4:
        expected = reference(q, k, v, band(30, 50), bias=alibi(slopes, 30, 50))[0]
        assert_near(headroom.flash_attn_func(q, k, v, alibi_slopes=slopes), expected)
        packed = (x.flatten(0, 1) for x in (q, k, v))
        out = headroom.flash_attn_varlen_func(*packed, *offsets, 30, 50, alibi_slopes=slopes)
        assert_near(out, expected.flatten(0, 1))


def test_flash_attn_varlen_func_reads_pages(torch_device):
    q, k, v = normal(torch_device, (50, 4, 64), *[(3, 256, 2, 64)] * 2)
    offsets = torch.tensor([[0, 20, 50], [0, 300, 390]], dtype=torch.int32, device=torch_device)
    table = torch.tensor([[2, 0], [1, -1]], dtype=torch.int32, device=torch_device)
    out = headroom.flash_attn_varlen_func(q, k, v, *offsets, 30, 300, causal=True, block_table=table)
    k, v = (torch.cat([x[2], x[0, :44], x[1, :90]]) for x in (k, v))
    assert_near(out, reference(q, k, v, torch.block_diag(band(20, 300, -1, 0), band(30, 90, -1, 0)))[0])


def test_the_packed_functions(torch_device):
    (qkv,) = normal(torch_device, (2, 40, 3, 4, 64))
    slopes = torch.rand(4, device=torch_device) / 4
    offsets = torch.tensor([0, 40, 80], dtype=torch.int32, device=torch_device)
    options = 0.0, 0.2, True, (9, -1), 5.0, slopes
    expected = reference(*qkv.unbind(2), band(40, 40, 9, 0), 0.2, 5.0, alibi(slopes, 40, 40))[0]
    flat = qkv.flatten(0, 1)
    assert_near(headroom.flash_attn_qkvpacked_func(qkv, *options), expected)
    assert_near(headroom.flash_attn_kvpacked_func(qkv[:, :, 0], qkv[:, :, 1:], *options), expected)
    for out in (
        headroom.flash_attn_varlen_qkvpacked_func(flat, offsets, 40, *options),
        headroom.flash_attn_varlen_kvpacked_func(flat[:, 0], flat[:, 1:], offsets, offsets, 40, 40, *options),
    ):
        assert_near(out, expected.flatten(0, 1))
    with pytest.raises(headroom.InputError, match=r"kv must be \[batch, length, 2, heads, dim\]"):
        headroom.flash_attn_kvpacked_func(qkv[:, :, 0], qkv)


def test_unpad_input_and_pad_input(torch_device):
    states = torch.arange(1.0, 17, device=torch_device).view(2, 4, 2).requires_grad_()
    used, unused = torch.tensor([[[1, 0, 1, 0], [0, 1, 1, 1]], [[0, 0, 0, 1], [0] * 4]], device=torch_device)
    tokens, indices, offsets, longest, lengths = headroom.unpad_input(states, used, unused)
    assert tokens[:, 0].tolist() == [1, 5, 7, 11, 13, 15]
    assert (indices.tolist(), offsets.tolist(), lengths.tolist()) == ([0, 2, 3, 5, 6, 7], [0, 3, 6], [2, 3])
    assert (longest, indices.dtype, offsets.dtype, lengths.dtype) == (
        3,
        torch.int64,
        torch.int32,
        torch.int32,
    )
    padded = headroom.pad_input(tokens, indices, 2, 4)
    assert torch.equal(padded, states * (used + unused)[..., None])
    assert torch.equal(torch.autograd.grad(padded.sum(), states)[0][..., 0], (used + unused).float())
    with pytest.raises(headroom.InputError, match="a mask is"):
        headroom.unpad_input(states, used.mT)
    with pytest.raises(headroom.InputError, match="indices is"):
        headroom.pad_input(tokens[:1], indices, 2, 4)


def test_unpadded_attention_is_masked_attention(torch_device):
    (qkv,), real = normal(torch_device, (3, 40, 3, 2, 64)), holes(3, 40)
    tokens, indices, offsets, longest, _ = headroom.unpad_input(qkv, real.to(torch_device))
    out = headroom.pad_input(
        headroom.flash_attn_varlen_qkvpacked_func(tokens, offsets, longest), indices, 3, 40
    )
    assert_near(out, reference(*qkv.unbind(2), real[:, None, None] & real[:, None, :, None])[0])


def test_the_arguments_come_in_the_order_of_flash_attention():
    shared = "dropout_p softmax_scale causal window_size softcap alibi_slopes deterministic return_attn_probs"
    varlen = f"cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k {shared}"
    for name, arguments in {
        "flash_attn_func": f"q k v {shared}",
        "flash_attn_qkvpacked_func": f"qkv {shared}",
        "flash_attn_kvpacked_func": f"q kv {shared}",
        "flash_attn_varlen_func": f"q k v {varlen} block_table",
        "flash_attn_varlen_qkvpacked_func": f"qkv cu_seqlens max_seqlen {shared}",
        "flash_attn_varlen_kvpacked_func": f"q kv {varlen}",
        "unpad_input": "hidden_states attention_mask unused_mask",
        "pad_input": "hidden_states indices batch seqlen",
    }.items():
        assert " ".join(inspect.signature(getattr(headroom, name)).parameters) == arguments


def test_an_additive_mask_and_too_small_a_batch_are_named():
    states, mask = torch.ones(2, 4, 3), torch.tensor([[0, 0, -torch.inf, -torch.inf]] * 2)
    with pytest.raises(headroom.InputError, match="additive"):
        headroom.unpad_input(states, mask)
    tokens, indices, *_ = headroom.unpad_input(states, mask == 0)
    for seqlen in 1, 2:
        with pytest.raises(headroom.InputError, match=f"batch 2 and seqlen {seqlen}"):
            headroom.pad_input(tokens, indices, 2, seqlen)
