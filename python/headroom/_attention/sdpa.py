"""Attention with PyTorch's signature."""

from typing import TYPE_CHECKING

from headroom._attention.refusals import require_tensors
from headroom._errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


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
    """PyTorch's function on tensors of [..., heads, length, dim], with any `attn_mask`.

    It does not wait for the GPU. Nested tensors raise `InputError`.
    """
    require_tensors(query=query, key=key, value=value)
    if attn_mask is not None:
        require_tensors(attn_mask=attn_mask)
        if is_causal:
            raise InputError("attn_mask and is_causal cannot be combined")
    import headroom.torch

    return headroom.torch._attend_heads_first(
        query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
    )
