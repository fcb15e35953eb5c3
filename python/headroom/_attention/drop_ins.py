"""Attention with the signatures of FlashAttention-2 and PyTorch, for inference."""

import sys
from typing import TYPE_CHECKING, Any

from headroom._arrays.tracers import refuse_symbols
from headroom._attention.attend import attend
from headroom._errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


def refuse_options(**used: object) -> None:
    for name, is_used in used.items():
        if is_used:
            raise InputError(f"{name} is not supported by Headroom's attention")


def _require_tensors(**tensors: Any) -> None:
    torch = sys.modules.get("torch")
    for name, tensor in tensors.items():
        if torch is None or not isinstance(tensor, torch.Tensor):
            refuse_symbols(tensor)
            raise TypeError(f"{name} must be a PyTorch tensor: headroom.attend takes other arrays")
        if tensor.is_nested:
            raise InputError(f"{name} is nested, which is not supported: give headroom.attend its offsets")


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

    `dropout_p` and `alibi_slopes` raise `InputError`. Results always repeat, whatever `deterministic` says.
    With `return_attn_probs` it returns the output, `lse` as [batch, heads, length], and an empty tensor.
    """
    _require_tensors(q=q, k=k, v=v)
    refuse_options(dropout_p=dropout_p, alibi_slopes=alibi_slopes is not None)
    import headroom._attention.padded as padded

    left, right = window_size
    window = left, 0 if causal else right
    out, lse = padded.attend_whole(q, k, v, window, {"scale": softmax_scale, "softcap": softcap})
    return (out, lse.contiguous(), out.new_empty(0)) if return_attn_probs else out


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

    As `flash_attn_func`, with `lse` as [heads, tokens]. The longest lengths are not needed, and `block_table`
    raises `InputError`.
    """
    _require_tensors(q=q, k=k, v=v)
    refuse_options(
        dropout_p=dropout_p, alibi_slopes=alibi_slopes is not None, block_table=block_table is not None
    )
    out, lse = attend(
        q,
        k,
        v,
        cu_seqlens_q,
        cu_seqlens_k,
        causal=causal,
        scale=softmax_scale,
        window=window_size,
        softcap=softcap,
        return_lse=True,
        device="auto" if q.is_cuda else "cpu",
        progress=False,
    )
    return (out, lse, out.new_empty(0)) if return_attn_probs else out


def scaled_dot_product_attention(
    query: "Tensor",
    key: "Tensor",
    value: "Tensor",
    attn_mask: "Tensor | None" = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> "Tensor":
    """PyTorch's function on tensors of [..., heads, length, dim].

    `attn_mask` may combine padding, a causal mask and a window; reading it waits for the GPU. Any other mask,
    `dropout_p`, and values of another head size than the keys raise `InputError`.
    """
    _require_tensors(query=query, key=key, value=value)
    refuse_options(dropout_p=dropout_p)
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise InputError("query, key and value must be [..., length, dim]")
    if key.shape[-2:] != value.shape[-2:]:
        raise InputError(
            f"key is {list(key.shape)} and value {list(value.shape)}: their last two axes must be equal"
        )
    if is_causal and attn_mask is not None:
        raise InputError("attn_mask and is_causal cannot be combined")
    if attn_mask is not None:
        _require_tensors(attn_mask=attn_mask)
    import headroom._attention.padded as padded
    import headroom.torch

    query, key, value = padded.autocast(query, key, value)
    if attn_mask is not None and attn_mask.dtype is sys.modules["torch"].float32:
        (attn_mask,) = padded.autocast(attn_mask)  # As in PyTorch, its lowest number then rounds to -inf.
    return headroom.torch._attend_heads_first(
        query, key, value, attn_mask, is_causal, scale, None, enable_gqa
    )
