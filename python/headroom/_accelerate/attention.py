"""Decides who runs a call of PyTorch's attention."""

from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend

from headroom._accelerate.judging import count, has_gpu, while_compiling, why_not_in_training
from headroom._arrays.tracers import is_intercepted, needs_gradients
from headroom._attention.heads_first import autocast_type, is_causal_bias, lowered
from headroom._attention.tensors import is_plain
from headroom._errors import InputError, MachineError
from headroom.torch import _attend_heads_first

_LARGEST_HEAD = 256
_TOO_SMALL = "the call is too small to gain"
_CPU_MULTIPLIES_BF16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
# By its first name, since programs point the public one at other functions.
pytorch_attention = torch._C._nn.scaled_dot_product_attention
pytorch_multi_head = functional.multi_head_attention_forward
fused_multi_head = torch._native_multi_head_attention
fused_encoder_layer = torch._transformer_encoder_layer_fwd


@while_compiling
def _is_hopper(gpu: int) -> bool:
    return bool(torch.cuda.get_device_capability(gpu) == (9, 0))


def count_fused() -> None:
    count("the layer takes its fused path, unless torch.backends.mha.set_fastpath_enabled(False)")


def _why_slower_on_gpu(q: Tensor, k: Tensor, mask: Tensor | None) -> str | None:
    """As measured on an H200, against PyTorch 2.11."""
    queries, keys = q.size(-2), k.size(-2)
    if q.numel() * keys < 5_000_000_000 and q.numel() + k.numel() < 24_000_000:
        return _TOO_SMALL  # The GPU would wait for the host, which spends longer on a call of Headroom's.
    heads, key_heads = (x.size(-3) if x.ndim > 2 else 1 for x in (q, k))
    if queries * heads <= 16 * key_heads:
        return "PyTorch is as fast on a GPU for 16 query rows a key head or fewer"
    if q.size(-1) <= 32 and keys < 4096:
        return "PyTorch is as fast on a GPU at head sizes up to 32, on fewer than 4096 keys"
    if mask is not None and queries <= 64 and keys <= 64:
        return "PyTorch is as fast on a GPU for a mask on 64 tokens or fewer"
    return None


def _why_slower_to_train(dim: int, keys: int, is_hopper: bool) -> str | None:
    """On a GPU, without a mask. The backward pass takes seven products where PyTorch's takes five."""
    if dim not in (64, 128):
        return "the backward pass on a GPU gains only at head sizes 64 and 128"
    if not is_hopper and keys >= 2048:
        return "PyTorch's backward pass is faster on long sequences, except on Hopper"
    return None


def _why_slower_with_a_mask(mask: Tensor) -> str | None:
    """In training on a GPU. Numbers that differ by head are a bias, whose tiles are never empty or open."""
    if mask.is_floating_point() and mask.ndim > 2 and mask.size(-3) > 1 and mask.stride(-3) != 0:
        return "PyTorch's backward pass is faster with a bias for each head"
    return None


def _why_slower(
    q: Tensor, k: Tensor, mask: Tensor | None, dtype: torch.dtype, trains: bool, dropout_p: float
) -> str | None:
    """All that is known of where PyTorch is the faster."""
    if q.is_cuda:
        if (reason := _why_slower_on_gpu(q, k, mask)) or not trains:
            return reason
        if mask is not None:
            return _why_slower_with_a_mask(mask)
        return _why_slower_to_train(q.size(-1), k.size(-2), _is_hopper(q.device.index))
    queries, keys = q.size(-2), k.size(-2)
    if q.numel() * keys < 2**22:
        return _TOO_SMALL
    if dropout_p or (trains and mask is not None and mask.requires_grad):
        return None  # PyTorch then stores all the scores.
    if dtype is torch.bfloat16 and _CPU_MULTIPLIES_BF16:
        return "PyTorch has this CPU's BF16 instructions"
    if mask is not None and mask.is_floating_point() and mask.ndim > 1 and mask.size(-2) > 1:
        return "PyTorch adds a dense bias faster on a CPU"
    if 1 < queries < 64 and keys > 4 * queries:
        return "PyTorch runs a few queries on many keys faster on a CPU"
    return None


def _why_not(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout_p: float, causal: bool, scale: float | None
) -> str | None:
    if mask is not None and causal:
        return "attn_mask and is_causal are both given"
    if mask is not None and is_causal_bias(mask):
        mask = None
    tensors = (q, k, v) if mask is None else (q, k, v, mask)
    if not torch.compiler.is_dynamo_compiling() and is_intercepted(torch):
        return "a tracer or a transform is active"
    for tensor in tensors:
        if tensor.is_nested:
            return "a tensor is nested"
        if not is_plain(tensor) or tensor.layout != torch.strided:
            return "a tensor is sparse or of a subclass"
    trains = needs_gradients(torch, *tensors)
    if reason := why_not_in_training(trains, dropout_p):
        return reason
    if not (q.is_cpu or (q.is_cuda and has_gpu())):
        return f"Headroom cannot use the device {q.device.type}"
    dtype = q.dtype if q.dtype is torch.float64 else autocast_type(q) or q.dtype
    if dtype not in (torch.bfloat16, torch.float16) and not (dtype is torch.float32 and q.is_cpu):
        return f"the type is {dtype} on {q.device.type}"
    if min(q.ndim, k.ndim, v.ndim) < 2 or k.shape[:-1] != v.shape[:-1]:
        return "key and value differ in more than their head size"
    if not (0 < q.size(-1) <= _LARGEST_HEAD and 0 < v.size(-1) <= _LARGEST_HEAD):
        return f"a head size is not from 1 to {_LARGEST_HEAD}"
    if scale is not None and not scale > 0:
        return "the scale is not positive"
    return _why_slower(q, k, mask, dtype, trains, dropout_p)


def _in_pytorchs_layout(
    out: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    causal: bool,
    options: dict[str, Any],
) -> Tensor:
    """A program's `view` relies on it, and it depends on the kernel that PyTorch would have chosen."""
    if mask is not None and is_causal_bias(mask):
        mask = None
    if torch.compiler.is_dynamo_compiling():  # Only the strides are used, so the compiler drops this call.
        strides = pytorch_attention(q, k, v, mask, dropout_p, causal, **options).stride()
        return out if out.stride() == strides else out.new_empty_strided(out.shape, strides).copy_(out)
    if not q.is_cuda and out.is_contiguous() and q.is_contiguous():
        return out
    if (dtype := autocast_type(q)) is not None:
        q, k, v = (lowered(x, dtype) for x in (q, k, v))
        mask = None if mask is None else lowered(mask, dtype)
    kernel = torch._fused_sdp_choice(q, k, v, mask, dropout_p, causal, **options)
    if kernel == SDPBackend.MATH.value:
        return out.contiguous()
    if kernel == SDPBackend.EFFICIENT_ATTENTION.value:
        return out.transpose(-3, -2).contiguous().transpose(-3, -2)
    return out  # The other kernels follow the query, as Headroom does.


def attend_if_faster(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    options: dict[str, Any],
) -> Tensor | None:
    scale = options.get("scale")
    reason = _why_not(query, key, value, attn_mask, dropout_p, is_causal, scale)
    if reason is None and (unknown := options.keys() - {"scale", "enable_gqa"}):
        reason = f"{min(unknown)} is given"
    if reason is None:
        enable_gqa = options.get("enable_gqa", False)
        try:
            out = _attend_heads_first(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
        except (InputError, MachineError) as error:  # If the call is wrong, PyTorch says so in its own way.
            reason = str(error)
        else:
            count(None)
            return out
    count(reason)
    return None


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    out = attend_if_faster(query, key, value, attn_mask, dropout_p, is_causal, options)
    if out is not None:
        return _in_pytorchs_layout(out, query, key, value, attn_mask, dropout_p, is_causal, options)
    return pytorch_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)


def _check_key_padding_mask(mask: Tensor, keys: int, batch: int) -> None:
    if mask.size(0) != batch or mask.size(1) != keys:
        raise AssertionError(f"key_padding_mask is {list(mask.shape)}, not {[batch, keys]}")


# A mode does not see the calls inside a function that it handles. So PyTorch's code runs with names bound
# anew: its attention, the test by which it would hand the whole call to another mode, and a check that
# torch.compile cannot trace.
_routed_multi_head = FunctionType(
    pytorch_multi_head.__code__,
    {
        **pytorch_multi_head.__globals__,
        "scaled_dot_product_attention": scaled_dot_product_attention,
        "has_torch_function": lambda tensors: False,
        "_check_key_padding_mask": _check_key_padding_mask,
    },
    argdefs=pytorch_multi_head.__defaults__,
)


def multi_head_attention_forward(*arguments: Any, **options: Any) -> Any:
    if options.get("need_weights", True):
        count("MultiheadAttention returns its weights, unless need_weights=False")
    elif any(isinstance(x, Tensor) and not is_plain(x) for x in arguments):
        count("a tensor is sparse or of a subclass")
    else:
        return _routed_multi_head(*arguments, **options)
    return pytorch_multi_head(*arguments, **options)
