"""Sees each PyTorch function that the thread calls, and diverts those that have a route."""

from collections.abc import Callable
from typing import Any

from torch.nn import functional
from torch.overrides import TorchFunctionMode

from headroom._accelerate import attention

# Each route takes the function's arguments, and calls the function itself where it declines.
_ROUTES: dict[object, Callable[..., Any]] = {
    functional.scaled_dot_product_attention: attention.scaled_dot_product_attention,
    functional.multi_head_attention_forward: attention.multi_head_attention_forward,
}


class Routing(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        function = _ROUTES.get(function, function)
        return function(*arguments, **options) if options else function(*arguments)
