"""Sees each PyTorch function that the thread calls, and diverts those that have a route."""

from typing import Any

from torch.overrides import TorchFunctionMode

from headroom._accelerate import attention, linear


class Routing(TorchFunctionMode):
    """A route takes its function's arguments, and calls the function itself where it declines."""

    full_rate: bool | str = False
    routes_attention = True

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function is linear.pytorch_linear:
            if self.full_rate and "out" not in (options or {}):
                return linear.linear(self.full_rate == "force", *arguments, **(options or {}))
        elif not self.routes_attention:
            pass
        elif function is attention.pytorch_attention:
            function = attention.scaled_dot_product_attention
        elif function is attention.pytorch_multi_head:
            function = attention.multi_head_attention_forward
        elif function is attention.fused_multi_head or function is attention.fused_encoder_layer:
            attention.count_fused()
        return function(*arguments, **options) if options else function(*arguments)
