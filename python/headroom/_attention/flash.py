"""FlashAttention-2's functions. Decoding has a module of its own."""

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

from headroom._attention.attend import attend
from headroom._attention.refusals import require_tensors
from headroom._errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

_Options: TypeAlias = "tuple[float, float | None, bool, tuple[int, int], float, Tensor | None, bool]"


def _attend(
    q: "Tensor",
    k: "Tensor",
    v: "Tensor",
    options: _Options,
    cu_seqlens_q: "Tensor | None" = None,
    cu_seqlens_k: "Tensor | None" = None,
    block_table: "Tensor | None" = None,
) -> Any:
    dropout_p, scale, causal, window, softcap, alibi_slopes, return_lse = options
    require_tensors(q=q, k=k, v=v)
    answer = attend(  # type: ignore[call-overload, misc]
        q,
        k,
        v,
        cu_seqlens_q,
        cu_seqlens_k,
        block_table=block_table,
        alibi_slopes=alibi_slopes,
        causal=causal,
        scale=scale,
        window=window,
        softcap=softcap,
        dropout=dropout_p,
        return_lse=return_lse,
        device="auto" if q.is_cuda else "cpu",
        progress=False,
    )
    return (answer[0], answer[1].contiguous(), q.new_empty(0)) if return_lse else answer


def _unpacked(name: str, packed: "Tensor", *leading: str) -> tuple["Tensor", ...]:
    """A view for each letter of the name."""
    require_tensors(**{name: packed})
    if packed.ndim != len(leading) + 3 or packed.shape[-3] != len(name):
        shape = ", ".join([*leading, str(len(name)), "heads", "dim"])
        raise InputError(f"{name} must be [{shape}], but is {list(packed.shape)}")
    return packed.unbind(-3)


def flash_attn_func(
    q: "Tensor",
    k: "Tensor",
    v: "Tensor",
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: "Tensor | None" = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """FlashAttention-2's function on tensors of [batch, length, heads, dim].

    Results and gradients always repeat, whatever `deterministic` says. With
    `return_attn_probs` it returns the output, `lse` as [batch, heads, length], and an empty tensor.
    """
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, return_attn_probs
    return _attend(q, k, v, options)


def flash_attn_qkvpacked_func(
    qkv: "Tensor",
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: "Tensor | None" = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` on one tensor of [batch, length, 3, heads, dim]."""
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, return_attn_probs
    q, k, v = _unpacked("qkv", qkv, "batch", "length")
    return _attend(q, k, v, options)


def flash_attn_kvpacked_func(
    q: "Tensor",
    kv: "Tensor",
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: "Tensor | None" = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` with the keys and values in one tensor of [batch, key length, 2, key heads, dim]."""
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, return_attn_probs
    k, v = _unpacked("kv", kv, "batch", "length")
    return _attend(q, k, v, options)


def flash_attn_varlen_func(
    q: "Tensor",
    k: "Tensor",
    v: "Tensor",
    cu_seqlens_q: "Tensor",
    cu_seqlens_k: "Tensor",
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: "Tensor | None" = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: "Tensor | None" = None,
) -> Any:
    """FlashAttention-2's function on packed tensors of [tokens, heads, dim].

    As `flash_attn_func`, with `lse` as [heads, tokens]. The longest lengths are not needed. With a
    `block_table`, k and v are [pages, page size, key heads, dim].
    """
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, return_attn_probs
    return _attend(q, k, v, options, cu_seqlens_q, cu_seqlens_k, block_table)


def flash_attn_varlen_qkvpacked_func(
    qkv: "Tensor",
    cu_seqlens: "Tensor",
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: "Tensor | None" = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` on one tensor of [tokens, 3, heads, dim]."""
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, return_attn_probs
    q, k, v = _unpacked("qkv", qkv, "tokens")
    return _attend(q, k, v, options, cu_seqlens, cu_seqlens)


def flash_attn_varlen_kvpacked_func(
    q: "Tensor",
    kv: "Tensor",
    cu_seqlens_q: "Tensor",
    cu_seqlens_k: "Tensor",
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: "Tensor | None" = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` with the keys and values in one tensor of [key tokens, 2, key heads, dim]."""
    options = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, return_attn_probs
    k, v = _unpacked("kv", kv, "tokens")
    return _attend(q, k, v, options, cu_seqlens_q, cu_seqlens_k)


def unpad_input(
    hidden_states: "Tensor", attention_mask: "Tensor", unused_mask: "Tensor | None" = None
) -> tuple["Tensor", "Tensor", "Tensor", int, "Tensor"]:
    """Packs the tokens of [batch, length, ...] that either [batch, length] mask marks. It waits for the GPU.

    Returns those tokens, their indices in the flattened batch, their int32 offsets, the longest sequence's
    length, and how many tokens `attention_mask` marks in each sequence.
    """
    require_tensors(hidden_states=hidden_states, attention_mask=attention_mask)
    torch = sys.modules["torch"]
    for mask in attention_mask, unused_mask:
        if mask is not None and (mask.ndim != 2 or mask.shape != hidden_states.shape[:2]):
            raise InputError(
                f"a mask is {list(mask.shape)}, not the [batch, length] of {list(hidden_states.shape)}"
            )
        if mask is not None and mask.is_signed() and (mask < 0).any():
            raise InputError("a mask has negative values, as an additive one does: pass mask == 0 for that")
    used = attention_mask.bool()
    kept = used if unused_mask is None else used | unused_mask.bool()
    indices, lengths = kept.flatten().nonzero()[:, 0], kept.sum(1)
    offsets = torch.cat([lengths.new_zeros(1), lengths]).cumsum(0, dtype=torch.int32)
    longest = int(lengths.max()) if len(lengths) else 0
    tokens = hidden_states.flatten(0, 1).index_select(0, indices)
    return tokens, indices, offsets, longest, used.sum(1, dtype=torch.int32)


def pad_input(hidden_states: "Tensor", indices: "Tensor", batch: int, seqlen: int) -> "Tensor":
    """Puts the tokens from `unpad_input` back into [batch, seqlen, ...], with zeros elsewhere."""
    require_tensors(hidden_states=hidden_states, indices=indices)
    if indices.ndim != 1 or indices.shape != hidden_states.shape[:1]:
        raise InputError(f"indices is {list(indices.shape)}, but the tokens are {list(hidden_states.shape)}")
    if indices.size(0) > batch * seqlen:
        raise InputError(f"batch {batch} and seqlen {seqlen} are too small for {indices.size(0)} tokens")
    padded = hidden_states.new_zeros((batch, seqlen, *hidden_states.shape[1:]))
    try:
        padded.flatten(0, 1)[indices] = hidden_states
    except IndexError as error:
        raise InputError(f"the indices do not fit batch {batch} and seqlen {seqlen}: {error}") from None
    return padded
