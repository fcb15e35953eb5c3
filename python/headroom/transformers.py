"""Importing this module registers `attn_implementation="headroom"` with Hugging Face transformers."""

from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor

from headroom._arrays.tracers import is_intercepted, is_virtual
from headroom._attention.drop_ins import refuse_options
from headroom._attention.masks import Band, bands_of, outline
from headroom._attention.padded import Scoring, attend_bands, autocast, refuse_captured_mask
from headroom._errors import InputError
from headroom._extras import require
from headroom.torch import _attend_heads_first

__all__: list[str] = []

_transformers = require("transformers", 'attn_implementation="headroom"', "transformers")
_masking = require("transformers.masking_utils", 'attn_implementation="headroom"', "transformers")

_MASK_ELEMENTS_AT_ONCE = 2**24
# What models pass to an attention function to change its answer: biases, sinks, sparsity, packing and paging.
_UNSUPPORTED = (
    "alibi", "block_indices", "block_table", "cache", "cu_seq_lens_k", "cu_seq_lens_q", "head_mask",
    "indices", "position_bias", "s_aux", "sinks",
)  # fmt: skip


@dataclass
class _Mask:
    """Stands for a 4-D mask. A model with attention of its own would misread a tensor or None."""

    content: list[Band] | Tensor
    """Dense where it cannot be read yet, as in a trace."""
    shape: tuple[int, int, int, int]
    ndim = 4

    def contiguous(self) -> "_Mask":
        return self

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            'this model computes with its attention mask, so attn_implementation="headroom" cannot serve it'
        )

    __getitem__ = __add__ = __radd__ = __invert__ = to = bool = size = _refuse

    @classmethod
    def __torch_function__(cls, *arguments: Any, **options: Any) -> NoReturn:
        cls([], (0, 0, 0, 0))._refuse()


@torch.compiler.disable  # type: ignore[untyped-decorator, unused-ignore]
def _describe_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    attention_mask: Tensor | _Mask | None = None,
    **options: Any,
) -> _Mask:
    """Called once in a forward pass. It evaluates the model's own rule, a few rows at a time."""
    if isinstance(attention_mask, _Mask):  # With a static cache, generate() has made it already.
        return attention_mask
    options.update(
        batch_size=batch_size,
        kv_length=kv_length,
        attention_mask=attention_mask,
        allow_is_causal_skip=False,
        allow_is_bidirectional_skip=False,
    )
    shape = batch_size, 1, q_length, kv_length
    probe = torch.empty(0, device=options.get("device"))
    if is_intercepted(torch) or any(is_virtual(torch, x) for x in (probe, attention_mask) if x is not None):
        return _Mask(_masking.sdpa_mask(q_length=q_length, q_offset=q_offset, **options), shape)
    refuse_captured_mask(probe)
    step = max(1, _MASK_ELEMENTS_AT_ONCE // (batch_size * kv_length))
    parts = (
        _masking.sdpa_mask(q_length=min(step, q_length - row), q_offset=q_offset + row, **options)
        for row in range(0, q_length, step)
    )
    outlined = torch.cat([outline(part[:, 0]) for part in parts], -1)
    return _Mask(bands_of(outlined, "the attention mask"), shape)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | _Mask | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Takes [batch, heads, length, dim] and returns [batch, length, heads, dim]."""
    refuse_options(dropout=dropout, output_attentions=options.get("output_attentions"))
    refuse_options(**{name: True for name in _UNSUPPORTED if options.get(name) is not None})
    query, key, value = autocast(query, key, value)
    mask: list[Band] | Tensor | None
    if isinstance(attention_mask, _Mask):
        shape = *query.shape[:3], key.shape[2]
        if attention_mask.shape != (shape[0], 1, *shape[2:]):
            raise InputError(
                f"the attention mask is {list(attention_mask.shape)}, but the scores are {list(shape)}"
            )
        mask = attention_mask.content
    else:
        mask = attention_mask
    if isinstance(mask, list):
        q, k, v = (x.transpose(1, 2) for x in (query, key, value))
        return attend_bands(q, k, v, mask, Scoring(scale=scaling, softcap=softcap)), None
    # As in transformers' SDPA: a window comes only through the mask, and one query sees every key.
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    causal = bool(mask is None and causal and query.shape[2] > 1)
    out = _attend_heads_first(query, key, value, mask, causal, scaling, softcap, enable_gqa=True)
    return out.transpose(1, 2).contiguous(), None


_transformers.AttentionInterface.register("headroom", _attention)
_transformers.AttentionMaskInterface.register("headroom", _describe_mask)
