"""Decides who runs a call of `torch.nn.functional.linear`."""

import operator
import statistics
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from headroom._accelerate import block
from headroom._accelerate.judging import count, has_gpu, while_compiling, why_not_in_training
from headroom._arrays.tracers import is_intercepted, needs_gradients
from headroom._attention.heads_first import autocast_type
from headroom._attention.tensors import is_plain
from headroom._errors import InputError, MachineError
from headroom._full_rate import tensors

pytorch_linear = torch._C._nn.linear

_FEWEST_ROWS = 128
_MOST_ROWS = 16384
_FEWEST_PRODUCTS = 2**30  # A GeForce card is done with fewer before the host has launched ours.
_LEAST_GAIN = 1.05
_TOO_SMALL = "the linear layer is too small to gain"
_AS_FAST = "the plain product is as fast on this GPU"
_gains: dict[block.LayerClass, float] = {}


def _seconds(work: Callable[[], Any]) -> float:
    """Of a few calls in a row, so that the host's time counts where the GPU would wait for it."""
    events: list[Any] = [torch.cuda.Event(enable_timing=True) for _ in range(2)]  # type: ignore[no-untyped-call, unused-ignore]
    events[0].record()
    for _ in range(3):
        work()
    events[1].record()
    events[1].synchronize()
    return float(events[0].elapsed_time(events[1])) / 1000


def _time_both(layer: block.LayerClass) -> float:
    """The gain, on random data from a generator that the program does not share."""
    with torch.cuda.device(layer.gpu), torch.no_grad(), torch.autocast("cuda", enabled=False):
        generator = torch.Generator("cuda").manual_seed(0)
        x, weight = (
            torch.randn(
                rows, layer.inputs, dtype=getattr(torch, layer.dtype), device="cuda", generator=generator
            )
            for rows in (layer.rows, layer.outputs)
        )
        gains = [
            _seconds(lambda: pytorch_linear(x, weight)) / _seconds(lambda: tensors.launch(x, weight, None))
            for _ in range(4)
        ]
    return statistics.median(gains[1:])


@while_compiling
def _why_slower(rows: int, inputs: int, outputs: int, is_half: bool, gpu: int) -> str | None:
    layer = block.LayerClass(rows, inputs, outputs, "float16" if is_half else "bfloat16", gpu)
    if layer not in _gains:
        if torch.cuda.is_current_stream_capturing():
            return "a linear layer cannot be timed while a CUDA graph is captured"
        try:
            _gains[layer] = _time_both(layer)
        except (InputError, MachineError, torch.cuda.OutOfMemoryError):
            _gains[layer] = 0
    gain = _gains[layer]
    block.note_choice(layer, block.Choice(gain >= _LEAST_GAIN, gain))
    return None if gain >= _LEAST_GAIN else _AS_FAST


def _why_not(x: Tensor, weight: Tensor, bias: Tensor | None, is_forced: bool) -> str | None:
    if not all(map(is_plain, (x, weight, bias))) or x.is_nested or weight.ndim != 2:
        return "a linear layer has a nested tensor, a subclass or no matrix"
    if not (x.is_cuda and has_gpu()):
        return f"a linear layer is on {x.device.type}, not on a GPU that Headroom can use"
    outputs, inputs = weight.shape
    if not is_forced and (x.numel() * outputs < _FEWEST_PRODUCTS or x.numel() < _FEWEST_ROWS * inputs):
        return _TOO_SMALL
    if (dtype := autocast_type(x) or x.dtype) not in tensors.TYPES:
        return f"a linear layer's type is {dtype}"
    if needs_gradients(torch, x, weight, bias):
        return "a linear layer needs gradients"
    if not torch.compiler.is_dynamo_compiling() and is_intercepted(torch):
        return "a tracer or a transform is active"
    if is_forced:
        return why_not_in_training(False, 0)
    rows = _FEWEST_ROWS
    while rows < _MOST_ROWS and x.numel() >= 2 * rows * inputs:  # A trace then holds for the whole class.
        rows *= 2
    slower = _why_slower(
        rows, operator.index(inputs), operator.index(outputs), dtype == torch.float16, x.device.index
    )
    return slower or why_not_in_training(False, 0)


def linear(is_forced: bool, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    call = None
    if not (is_forced or torch.compiler.is_compiling() or input.is_nested or type(input) is not Tensor):
        call = (input.numel(), weight.shape, input.dtype, input.get_device())
        if reason := block.declined().get(call):
            block.count(reason)
            return pytorch_linear(input, weight, bias)
    reason = _why_not(input, weight, bias, is_forced)
    if call is not None and reason in (_TOO_SMALL, _AS_FAST):
        block.declined()[call] = str(reason)
    if reason is None:
        input, weight, bias = tensors.under_autocast(input, weight, bias)
        reason = tensors.why_unfit(input, weight, bias)
    if reason is None:
        try:
            out = tensors.multiply(input, weight, bias)
        except (InputError, MachineError, torch.cuda.OutOfMemoryError):
            reason = "a linear layer is too large for its FP16 copies"
        else:
            count(None)
            return out
    count(reason)
    return pytorch_linear(input, weight, bias)
