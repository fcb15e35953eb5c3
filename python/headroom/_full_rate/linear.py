"""The public function. Nothing here imports PyTorch until it is called."""

import sys
from typing import TYPE_CHECKING

from headroom._errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


def full_rate_linear(x: "Tensor", weight: "Tensor", bias: "Tensor | None" = None) -> "Tensor":
    """`torch.nn.functional.linear` for inference, by the tensor instructions that GeForce cards do not cap.

    Its error is at most 1.6 times that of a plain BF16 product, for FP16 tensors too. It gains only on a
    capped card and a large layer: `accelerate(full_rate=True)` takes it just there. On the CPU it is
    PyTorch's product.

    Args:
        x: (..., inputs), in bfloat16 or float16.
        weight: (outputs, inputs), of the same type and on the same device.
        bias: (outputs,), likewise.
    """
    torch = sys.modules.get("torch")
    given = (x, weight) if bias is None else (x, weight, bias)
    if torch is None or not all(isinstance(tensor, torch.Tensor) for tensor in given):
        raise InputError("full_rate_linear takes PyTorch's tensors")
    from headroom._full_rate import tensors

    x, weight, bias = tensors.under_autocast(x, weight, bias)
    if reason := tensors.why_unfit(x, weight, bias):
        raise InputError(reason)
    return tensors.multiply(x, weight, bias)
