"""Importing this module registers `attn_implementation="headroom"` with Hugging Face transformers."""

import functools
import sys
from typing import Any

import torch
from torch import Tensor

from headroom._attention.attend import attend
from headroom._attention.heads_first import autocast_type, broadcast, lowered
from headroom._attention.model_masks import CAUSAL, Rule, make_mask, rule_of
from headroom._attention.packing import packed_offsets
from headroom._attention.refusals import refuse_options
from headroom._errors import InputError
from headroom._extras import require

__all__: list[str] = []

_transformers = require("transformers", 'attn_implementation="headroom"', "transformers")

# What models pass to an attention function to change its answer, and Headroom does not follow.
_UNSUPPORTED = ("alibi", "block_table", "cache", "head_mask")
# Sparse attention's choice of keys. A model that passes a mask too has put the choice into it.
_SELECTIONS = ("block_indices", "indices")
# The modules of models that transformers runs only eagerly. Nothing reads their `is_causal`, so it can lie.
_only_eager: set[str] = set()


def _rule_for(mask: Tensor | None, causal: bool, queries: int, keys: int) -> Rule:
    if mask is not None:
        return rule_of(mask, keys)
    if not causal or queries == 1:
        return Rule(None)
    # As in transformers' SDPA, query i sees the keys up to i.
    return Rule(None, CAUSAL, queries) if queries <= keys else Rule(None, (-1, queries - keys))


def _both(mask: Tensor | None, other: Tensor) -> Tensor:
    """Each is boolean or additive."""
    if mask is None:
        return other
    if mask.dtype is torch.bool and other.dtype is torch.bool:
        return mask & other
    if mask.dtype is torch.bool or other.dtype is torch.bool:
        seen, bias = (mask, other) if mask.dtype is torch.bool else (other, mask)
        return torch.where(seen, bias, -torch.inf)
    return mask + other


def _sequence_of_each_token(heads: Tensor, offsets: Tensor) -> Tensor:
    batch, length = heads.shape[:2]
    tokens = torch.arange(batch * length, device=heads.device).view(batch, 1, length)
    return torch.bucketize(tokens, offsets.to(heads.device), right=True)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    position_bias: Tensor | None = None,
    s_aux: Tensor | None = None,
    sinks: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Takes [batch, heads, length, dim] and returns [batch, length, heads, dim]."""
    refuse_options(output_attentions=options.get("output_attentions"))
    unsupported = _UNSUPPORTED + _SELECTIONS if attention_mask is None else _UNSUPPORTED
    refuse_options(**{name: True for name in unsupported if options.get(name) is not None})
    if not query.ndim == key.ndim == value.ndim == 4:
        raise InputError("the model's query, key and value must be [batch, heads, length, dim]")
    if (dtype := autocast_type(query)) is not None:
        query, key, value = (lowered(x, dtype) for x in (query, key, value))
    if query.size(0) != key.size(0):
        query, key, value = broadcast(query, key, value, enable_gqa=True)
    q, k, v = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)

    if is_causal is None:
        is_causal = getattr(module, "is_causal", False) and type(module).__module__ not in _only_eager
    mask, window, keys = _rule_for(attention_mask, is_causal, q.size(1), k.size(1))
    if keys is not None and keys != k.size(1):
        k, v = k[:, :keys], v[:, :keys]
    if cu_seq_lens_q is None and mask is None and window[1] == 0 and q.size(0) == 1 < q.size(1) == k.size(1):
        cu_seq_lens_q = cu_seq_lens_k = packed_offsets(module, options.get("position_ids"), q.size(1))
    if position_bias is not None:
        mask = _both(mask, position_bias[..., :keys].contiguous())
    sinks = s_aux if sinks is None else sinks
    row_sinks = sinks if sinks is not None and sinks.ndim > 1 else None
    shape = *q.shape[:-1], v.size(-1)
    offsets: tuple[Tensor | None, Tensor | None] = None, None
    if cu_seq_lens_q is not None and cu_seq_lens_k is not None:
        if mask is None and row_sinks is None:
            q, k, v, offsets = (
                q.flatten(0, 1),
                k.flatten(0, 1),
                v.flatten(0, 1),
                (cu_seq_lens_q, cu_seq_lens_k),
            )
        else:
            rows, columns = (
                _sequence_of_each_token(q, cu_seq_lens_q),
                _sequence_of_each_token(k, cu_seq_lens_k),
            )
            mask = _both(mask, rows[..., None] == columns[:, :, None])
    if mask is not None and mask.ndim == 3:  # As in eager attention, its first axis is the heads.
        mask = mask[None]
    out = attend(  # type: ignore[call-overload, misc]
        q,
        k,
        v,
        *offsets,
        mask=mask,
        sinks=sinks if row_sinks is None else None,
        scale=scaling,
        window=window,
        softcap=softcap,
        dropout=dropout,
        return_lse=row_sinks is not None,
        device="auto" if q.is_cuda else "cpu",
        progress=False,
    )
    if row_sinks is not None:  # [batch, heads, queries, 1]. A sink takes its share of the row's weight.
        out, lse = out
        out = (out * (lse[..., None] - row_sinks).sigmoid().transpose(1, 2)).to(out.dtype).contiguous()
    return out if offsets[0] is None else out.view(shape), None


def _prepare(model: Any) -> None:
    for kind in type(model).__mro__:
        # A few models look up a layer's class by the implementation's name. Those layers stay eager.
        for label, classes in getattr(sys.modules.get(kind.__module__), "__dict__", {}).items():
            if label.endswith("ATTENTION_CLASSES") and isinstance(classes, dict) and "eager" in classes:
                classes.setdefault("headroom", classes["eager"])
        if kind.__module__.startswith("transformers.models.") and not (
            model._supports_sdpa or model._supports_flash_attn
        ):
            _only_eager.add(kind.__module__)


def _preparing(choose: Any) -> Any:
    """transformers has no hook that shows which model has chosen an implementation."""

    @functools.wraps(choose)
    def chosen(model: Any, *arguments: Any, **options: Any) -> Any:
        if (name := choose(model, *arguments, **options)) == "headroom":
            _prepare(model)
        return name

    return chosen


_transformers.AttentionInterface.register("headroom", _attention)
_transformers.AttentionMaskInterface.register("headroom", make_mask)
_Model = _transformers.PreTrainedModel
_Model.get_correct_attn_implementation = _preparing(_Model.get_correct_attn_implementation)
