"""The ComfyUI node. The folder `comfyui-headroom` of the sources makes it known to ComfyUI."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from headroom._accelerate.attention import attend_if_faster
from headroom._accelerate.block import Acceleration

__all__ = ["HeadroomAccelerate"]

_OVERRIDE = "optimized_attention_override"
_IGNORED = {"transformer_options", "_inside_attn_wrapper"}


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    heads: int,
    mask: Tensor | None = None,
    attn_precision: torch.dtype | None = None,
    skip_reshape: bool = False,
    skip_output_reshape: bool = False,
    **others: Any,
) -> Tensor | None:
    """With the arguments of ComfyUI's attention functions. None leaves the call to ComfyUI."""
    if attn_precision is not None or others.keys() - _IGNORED:
        return None
    if not all(isinstance(x, Tensor) and x.ndim == (4 if skip_reshape else 3) for x in (q, k, v)):
        return None
    if not skip_reshape:
        if not q.size(-1) == k.size(-1) == v.size(-1):
            return None
        q, k, v = (torch.unflatten(x, -1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    if mask is not None and mask.ndim != 4:
        if mask.dtype is torch.bool:  # ComfyUI's functions differ in how they read such a mask.
            return None
        mask = mask.unsqueeze(1) if mask.ndim == 3 else mask
    out = attend_if_faster(q, k, v, mask, 0.0, False, {})
    return out if out is None or skip_output_reshape else out.transpose(1, 2).flatten(2)


class _Attention:
    def __init__(self, earlier: Callable[..., Any] | None) -> None:
        self._earlier = earlier

    def __call__(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if (out := _attend(*arguments, **options)) is not None:
            return out
        return (
            self._earlier(function, *arguments, **options)
            if self._earlier
            else function(*arguments, **options)
        )


class _Step:
    def __init__(self, earlier: Callable[..., Any] | None) -> None:
        self._earlier = earlier
        self.acceleration = Acceleration(full_rate=True, attention=False)

    def __call__(self, apply_model: Callable[..., Any], step: dict[str, Any]) -> Any:
        known = len(self.acceleration.choices)
        with self.acceleration:
            if self._earlier:
                out = self._earlier(apply_model, step)
            else:
                out = apply_model(step["input"], step["timestep"], **step["c"])
        if len(self.acceleration.choices) > known:
            logging.getLogger("headroom").info("%s", self.acceleration)
        return out

    def to(self, target: Any) -> "_Step":
        """ComfyUI moves a wrapper's tensors with the model."""
        if self._earlier is not None and hasattr(self._earlier, "to"):
            self._earlier = self._earlier.to(target)
        return self

    def models(self) -> list[Any]:
        return list(getattr(self._earlier, "models", list)())


class HeadroomAccelerate:
    DESCRIPTION = "Runs linear layers at the full tensor rate, and attention in Headroom, where they gain."
    CATEGORY = "model_patches"
    RETURN_TYPES = ("MODEL",)
    FUNCTION = "patch"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        switch = ("BOOLEAN", {"default": True})
        return {"required": {"model": ("MODEL",), "full_rate": switch, "attention": switch}}

    def patch(self, model: Any, full_rate: bool = True, attention: bool = True) -> tuple[Any]:
        model = model.clone()
        if full_rate:
            earlier = model.model_options.get("model_function_wrapper")
            model.set_model_unet_function_wrapper(_Step(earlier))
        if attention:
            options = model.model_options.setdefault("transformer_options", {})
            options[_OVERRIDE] = _Attention(options.get(_OVERRIDE))
        return (model,)
