"""The masks that models of transformers get.

Models slice masks, add to them and use them in attention of their own, and the one form that all of them read
right is the additive tensor of eager attention. So that is what they get, with the rule behind it attached.
Whatever a model derives from the tensor has no rule, and is read as it is. While the model only passes the
tensor on, it is never computed: outside a trace it is lazy, and inside one it is dead code.
"""

from collections.abc import Callable
from types import GetSetDescriptorType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from headroom._arrays.tracers import is_intercepted, is_virtual
from headroom._extras import require

_masking = require("transformers.masking_utils", 'attn_implementation="headroom"', "transformers")

UNBOUNDED = (-1, -1)
CAUSAL = (-1, 0)


class Rule(NamedTuple):
    """What `attend` needs for a mask."""

    seen: Tensor | None
    """It broadcasts to [batch, heads, queries, keys]. As a model's rule it is boolean."""
    window: tuple[int, int] = UNBOUNDED
    keys: int | None = None
    """No query sees past so many keys, and the window is aligned with their end."""


_VIEWS = ("H", "T", "data", "imag", "mH", "mT", "real")
_METADATA = {
    *(
        attribute.__get__
        for name, attribute in vars(torch._C.TensorBase).items()
        if isinstance(attribute, GetSetDescriptorType) and name not in _VIEWS
    ),
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.is_floating_point, Tensor.is_contiguous),
    # What torch.compile asks about the inputs of a compiled layer.
    *(Tensor.stride, Tensor.storage_offset, Tensor.untyped_storage),
    *(Tensor.is_conj, Tensor.is_neg, Tensor._is_view),
}


class _LazyMask(Tensor):
    """Computes its values when they are first used. Its own memory is a single NaN."""

    headroom_rule: Rule | None
    compute: Callable[[], Tensor]
    computed: Tensor

    def dense(self) -> Tensor:
        if self.headroom_rule is not None:  # The model may write into the values, so the rule ends here.
            self.computed, self.headroom_rule = self.compute(), None
        return self.computed

    def contiguous(self, *arguments: Any, **options: Any) -> Tensor:
        return self if self.headroom_rule is not None else self.computed.contiguous(*arguments, **options)

    def to(self, *arguments: Any, **options: Any) -> Tensor:
        sample = torch.empty(0, dtype=self.dtype, device=self.device)
        return self if sample.to(*arguments, **options) is sample else self.dense().to(*arguments, **options)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function not in _METADATA:
            arguments, options = tree_map_only(cls, cls.dense, (arguments, options))
        with torch._C.DisableTorchFunctionSubclass():
            return function(*arguments, **options or {})


def rule_of(mask: Tensor, keys: int) -> Rule:
    """A mask that was made for fewer keys is read as it is, so it broadcasts or is refused, as in eager."""
    if (rule := getattr(mask, "headroom_rule", None)) is not None and mask.size(-1) >= keys:
        return Rule(*rule)
    return Rule(mask.dense() if isinstance(mask, _LazyMask) else mask)


def _window_of(mask_function: object, reach: int | None, options: dict[str, Any]) -> tuple[int, int] | None:
    """The window that the function stands for, if it is one. The queries end at position `reach`."""
    if mask_function is _masking.bidirectional_mask_function:
        return UNBOUNDED
    if reach is None:
        return None
    if mask_function is _masking.causal_mask_function:
        return CAUSAL
    # transformers allows these skips only where it has laid nothing over a sliding window or chunks.
    size, config = options.get("local_size"), options.get("config")
    if size is None:
        return None
    slides = getattr(config, "sliding_window", None) == size != getattr(config, "attention_chunk_size", None)
    if options.get("allow_is_causal_skip"):
        return (size - 1, 0) if slides else CAUSAL if reach <= size else None
    return (size, size) if slides and options.get("allow_is_bidirectional_skip") else None


def _band_rule(
    window: tuple[int, int], keys: int, real: Tensor | None, kv_offset: int, may_wait: bool
) -> Rule:
    """A window over padded keys takes memory linear in the tokens."""
    if real is not None:
        real = _masking.prepare_padding_mask(real, keys, kv_offset)[
            :, None, None, kv_offset : kv_offset + keys
        ]
    return Rule(None if real is None or (may_wait and real.all()) else real, window, keys)


def make_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: Callable[..., object] = _masking.causal_mask_function,
    attention_mask: Tensor | None = None,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    **options: Any,
) -> Tensor | None:
    """transformers calls it once in a forward pass for each kind of layer."""
    sample = torch.empty(0, device=device)
    traced = torch.compiler.is_compiling() or is_intercepted(torch)
    traced = traced or any(is_virtual(torch, x) for x in (sample, attention_mask) if x is not None)
    may_wait = not traced and not (sample.is_cuda and torch.cuda.is_current_stream_capturing())
    if isinstance(q_offset, Tensor) and may_wait and q_length > 1:  # A static cache counts on the device.
        q_offset = int(q_offset)

    def evaluate() -> Tensor:
        seen: Tensor = _masking.sdpa_mask(
            batch_size=batch_size,
            q_length=q_length,
            kv_length=kv_length,
            q_offset=q_offset,
            kv_offset=kv_offset,
            mask_function=mask_function,
            attention_mask=attention_mask,
            allow_is_causal_skip=False,
            use_vmap=options.get("use_vmap", False),
            device=device,
        )
        return seen

    reach = None if isinstance(q_offset, Tensor) or isinstance(q_length, Tensor) else q_offset + q_length
    window = _window_of(mask_function, reach, options)
    keys = kv_length if window == UNBOUNDED or reach is None else reach - kv_offset
    if (
        window is not None
        and (attention_mask is None or (attention_mask.ndim == 2 and attention_mask.dtype is torch.bool))
        and (0 < keys <= kv_length if window[1] == 0 else keys == kv_length)
    ):
        real = None if attention_mask is None else attention_mask[:batch_size]
        rule, seen = _band_rule(window, keys, real, kv_offset, may_wait), None
        if window == UNBOUNDED and rule.seen is None and options.get("allow_is_bidirectional_skip"):
            return None  # As for eager attention.
    else:
        seen = evaluate()
        rule = Rule(seen)

    def additive() -> Tensor:
        zero = torch.zeros((), dtype=dtype, device=device)
        return torch.where(evaluate() if seen is None else seen, zero, torch.finfo(dtype).min)

    # generate() hands the small mask of a static cache's step to a compiled model.
    if traced or (q_length == 1 and seen is not None):
        mask = additive()
    else:
        hollow = sample.new_full((), torch.nan, dtype=dtype).expand(batch_size, 1, q_length, kv_length)
        mask = hollow.as_subclass(_LazyMask)
        mask.compute = additive
    mask.headroom_rule = rule  # type: ignore[attr-defined]
    return mask
