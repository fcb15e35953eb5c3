"""Registers `torch.ops.headroom.attend`, `attend_heads_first`, `attend_backward` and `full_rate_linear`.

`headroom.attend` imports this module when it first meets a tensor. Import it yourself before loading an
exported program that holds them. Such programs name the ops' arguments by position, so new ones go last.
"""

from typing import Any

import torch
from torch import Tensor

from headroom._arrays.frameworks import framework_of
from headroom._arrays.tracers import refuse_symbols
from headroom._attention import heads_first
from headroom._attention.autograd import (
    PLAIN,
    Attention,
    Setting,
    differentiate,
    is_recorded,
    is_traced,
    save,
)
from headroom._attention.batch import Batch
from headroom._attention.options import Options, options_of
from headroom._attention.tensors import (
    allocate_lse,
    allocate_out,
    fresh_offsets,
    launch,
    reused_offsets,
    silent_request,
)
from headroom._errors import InputError
from headroom._full_rate import tensors as _full_rate  # noqa: F401
from headroom._native import Request
from headroom._request import Place, Progress, requesting

__all__: list[str] = []


@torch.library.custom_op("headroom::attend", mutates_args=())
def _attend_op(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    seqlens_q: Tensor | None = None,
    seqlens_k: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
    window_left: int = -1,
    window_right: int = -1,
    softcap: float = 0.0,
    pads_left: bool = False,
    portable: bool = False,
    check: bool = False,
    device: str = "auto",
    threads: int = 0,
    block_table: Tensor | None = None,
    mask: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    dropout_offset: Tensor | None = None,
    dropout: float = 0.0,
    dropout_seed: int = 0,
    heads_first: bool = False,
    tokens_first: bool = False,
) -> tuple[Tensor, Tensor]:
    indices = cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k, block_table
    batch = Batch(q, k, v, *indices, mask, alibi_slopes, sinks, dropout_offset)
    window = window_left, window_right
    options = Options(causal, scale, window, softcap, pads_left, portable, check, dropout, dropout_seed)
    allocate = Setting(options, device, threads, heads_first, tokens_first).allocate
    lse, request = allocate_lse(q, heads_first), silent_request(q, device, threads)
    return launch(batch, options, request, fresh_offsets, allocate, lse, heads_first), lse


def _op_arguments(batch: Batch, setting: Setting) -> tuple[Any, ...]:
    (causal, scale, window, *flags, dropout, seed), device, threads, *layout = setting
    return *batch[:7], causal, scale, *window, *flags, device, threads, *batch[7:], dropout, seed, *layout


def _from_op_arguments(given: tuple[Any, ...]) -> tuple[Batch, Setting]:
    options = Options(*given[7:9], given[9:11], *given[11:15], *given[22:24])  # type: ignore[call-arg]
    return Batch(*given[:7], *given[17:22]), Setting(options, *given[15:17], *given[24:])


def _save_for_op(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    save(ctx, *_from_op_arguments(inputs), *output)


def _differentiate_op(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
    # The dispatcher drops the last arguments where they have their defaults.
    needed = (*ctx.needs_input_grad, *(False,) * 22)
    found = differentiate(ctx, Batch(*needed[:7], *needed[17:22]), *gradients)
    return (*found[:7], *(None,) * 10, *found[7:], *(None,) * 4)[: len(ctx.needs_input_grad)]


_attend_op.register_autograd(_differentiate_op, setup_context=_save_for_op)


def _refuse_stray_meta(q: Tensor, *arguments: object) -> None:
    """One meta tensor sends a call to the op's description, whose output beside a real q is never written."""
    if q.device.type != "meta" and any(isinstance(x, Tensor) and x.device.type == "meta" for x in arguments):
        raise InputError(f"q is on {q.device}, but another argument is a meta tensor")


@_attend_op.register_fake
def _describe_outputs(q: Tensor, k: Tensor, v: Tensor, *others: Any, **options: Any) -> tuple[Tensor, Tensor]:
    _refuse_stray_meta(q, k, v, *others, *options.values())
    is_heads_first, tokens_first = (*others[21:], False, False)[:2]
    out = (
        heads_first.allocate_tokens_first(q, v)
        if tokens_first
        else q.new_empty((*q.shape[:-1], *v.shape[-1:]))
    )
    return out, allocate_lse(q, is_heads_first)


@torch.library.custom_op("headroom::attend_heads_first", mutates_args=())
def _heads_first_op(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
    softcap: float | None,
    enable_gqa: bool,
    bottom_right: bool = False,
    tokens_first: bool = False,
) -> Tensor:
    """A trace relies on the output's layout, so an argument fixes that, whatever q's is in a later run."""
    allocate = heads_first.allocate_tokens_first if tokens_first else allocate_out
    options, top_left = options_of(causal, scale, None, softcap), causal and not bottom_right
    call = heads_first.as_batch(q, k, v, mask, options, top_left, enable_gqa)
    return heads_first.attend_heads_first(*call, fresh_offsets, allocate)


@_heads_first_op.register_fake
def _describe_heads_first(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
    softcap: float | None,
    enable_gqa: bool,
    bottom_right: bool = False,
    tokens_first: bool = False,
) -> Tensor:
    _refuse_stray_meta(q, k, v, mask)
    if tokens_first:
        return heads_first.allocate_tokens_first(heads_first.broadcast(q, k, v, enable_gqa)[0], v)
    return q.new_empty(heads_first.output_shape(q, k, v, enable_gqa))


def _save_heads_first(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.options = inputs[4:]


def _differentiate_heads_first(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
    """A program that was traced without gradients kept no lse, so its forward pass runs again."""
    causal, scale, softcap, enable_gqa, bottom_right, _ = ctx.options
    options, is_recording = options_of(causal, scale, None, softcap), torch.is_grad_enabled()
    with torch.enable_grad():  # type: ignore[no-untyped-call, unused-ignore]
        # Views keep apart the gradients of one tensor that is given twice.
        tensors: list[Any] = [x if x is None else x.view_as(x) for x in ctx.saved_tensors]
        q, k, v, mask = tensors
        top_left = causal and not bottom_right
        batch, options, _ = heads_first.as_batch(q, k, v, mask, options, top_left, enable_gqa)
        setting = Setting(options, heads_first.device_for(q), 0, True)
        out = torch.ops.headroom.attend.default(*_op_arguments(batch, setting))[0]
    wanted = [x for x, needed in zip(tensors, ctx.needs_input_grad, strict=False) if needed]
    found = iter(torch.autograd.grad(out, wanted, d_out.reshape(out.shape), create_graph=is_recording))
    return tuple(next(found) if needed else None for needed in ctx.needs_input_grad)


_heads_first_op.register_autograd(_differentiate_heads_first, setup_context=_save_heads_first)


def _draw_seed(q: Tensor) -> Tensor:
    """It stays on q's device, so nothing waits, and a CUDA graph draws anew in each replay."""
    return torch.randint(2**62, (1,), device=q.device)


def _attend_heads_first(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    bottom_right = False
    if mask is not None and heads_first.is_causal_bias(mask):
        mask, causal, bottom_right = None, True, heads_first.is_bottom_right(mask, q, k)
    if (dtype := heads_first.autocast_type(q)) is not None:
        q, k, v = (heads_first.lowered(x, dtype) for x in (q, k, v))
        if mask is not None and mask.dtype is torch.float32:
            mask = mask.to(dtype)  # As in PyTorch, its lowest number then rounds to -inf.
    # Unless something traces or intercepts the call, the dispatcher would only cost time.
    plain = not (is_traced() or q.is_meta) and PLAIN.issuperset((type(q), type(k), type(v), type(mask)))
    trains = is_recorded(q, k, v, mask) or dropout
    tokens_first = (trains or not plain) and heads_first.is_tokens_first(q) and max(k.ndim, v.ndim) <= 4
    options, top_left = options_of(causal, scale, dropout=dropout), causal and not bottom_right
    if not (plain or trains):
        out: Tensor = torch.ops.headroom.attend_heads_first.default(
            q, k, v, mask, causal, scale, None, enable_gqa, bottom_right, bool(tokens_first)
        )
        return out
    batch, options, shape = heads_first.as_batch(q, k, v, mask, options, top_left, enable_gqa)
    if not trains:
        return heads_first.attend_heads_first(
            batch, options, shape, reused_offsets, heads_first.allocate_like
        )
    batch = Batch._make((*batch[:-1], _draw_seed(q) if dropout else None))
    setting = Setting(options, heads_first.device_for(q), 0, True, bool(tokens_first))
    recorded: Tensor = (
        Attention.apply(setting, silent_request(q, setting.device, 0), *batch)
        if plain
        else torch.ops.headroom.attend.default(*_op_arguments(batch, setting))
    )[0]
    return recorded if shape is None else recorded.view(shape)


def _indices_as_tensor(indices: Any) -> Tensor | None:
    if indices is None or isinstance(indices, Tensor):
        return indices
    if not isinstance(indices, (list, tuple)):
        refuse_symbols(indices)
        # Through a list, for which another library waits on its own stream.
        indices = indices.tolist() if hasattr(indices, "tolist") else indices
    elif (is_traced() or set(map(type, indices)) != {int}) and any(isinstance(x, Tensor) for x in indices):
        # `torch.tensor` would copy their present values into a trace.
        return torch.stack([torch.as_tensor(x, device="cpu").squeeze() for x in indices])
    return torch.tensor(indices, device="cpu")


def _scores_as_tensor(values: Any, q: Tensor) -> Tensor | None:
    """A mask, slopes or sinks."""
    if values is None or isinstance(values, Tensor):
        if values is not None and heads_first.is_causal_bias(values):
            raise InputError("a CausalBias is for scaled_dot_product_attention: here, pass causal=True")
        return values
    if isinstance(values, (list, tuple)) and is_traced() and all(isinstance(x, (int, float)) for x in values):
        return torch.tensor(values, device=q.device)
    tensor: Tensor = framework_of(q).adopt(values, q)
    return tensor


def _under_autocast(batch: Batch) -> Batch:
    """A norm or a rotation in FP32 leaves tensors of two types, or of one that a GPU does not take."""
    if (dtype := heads_first.autocast_type(batch.q)) is None:
        return batch
    return Batch._make((*(heads_first.lowered(x, dtype) for x in batch[:3]), *batch[3:]))


def _attend(
    batch: Batch, options: Options, return_lse: bool, device: str, threads: int, progress: Progress
) -> tuple[Any, Any | None]:
    traced = is_traced()
    plain = not traced and PLAIN.issuperset(map(type, batch))
    q, k, v = batch[:3]
    if not plain or k is None or v is None:
        if not (isinstance(k, Tensor) and isinstance(v, Tensor)):
            refuse_symbols(k, v)
            raise TypeError("q is a PyTorch tensor, so k and v must be too")
        indices, scores = map(_indices_as_tensor, batch[3:8]), (_scores_as_tensor(x, q) for x in batch[8:])
        batch = Batch(q, k, v, *indices, *scores)
        plain = not traced and PLAIN.issuperset(map(type, batch))
    if not q.dtype is k.dtype is v.dtype or (q.dtype is torch.float32 and q.is_cuda):
        batch = _under_autocast(batch)
    trains = is_recorded(q, k, v, *batch[8:11])
    if not plain or q.is_meta:
        out, lse = torch.ops.headroom.attend.default(*_op_arguments(batch, Setting(options, device, threads)))
        return out, lse

    def run(request: Request) -> tuple[Any, Any | None]:
        if trains:
            return Attention.apply(Setting(options, device, threads), request, *batch)  # type: ignore[no-any-return]
        lse = allocate_lse(q) if return_lse else None
        return launch(batch, options, request, reused_offsets, allocate_out, lse), lse

    if q.is_cuda or progress is False:
        return run(silent_request(q, device, threads))
    with requesting("attending", Place.for_host_input(device), threads, progress) as request:
        return run(request)
