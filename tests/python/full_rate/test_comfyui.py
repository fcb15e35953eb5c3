"""The node, on a stand-in for the parts of ComfyUI that it meets."""

import copy
import runpy
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
sdpa = torch.nn.functional.scaled_dot_product_attention


class Patcher:
    def __init__(self, **options):
        self.model_options = {"transformer_options": {}, **options}

    def clone(self):
        return Patcher(**{name: copy.copy(value) for name, value in self.model_options.items()})

    def set_model_unet_function_wrapper(self, wrapper):
        self.model_options["model_function_wrapper"] = wrapper


def patched(model, **switches):
    names = runpy.run_path(str(Path(__file__).parents[3] / "comfyui-headroom/__init__.py"))
    node = names["NODE_CLASS_MAPPINGS"]["HeadroomAccelerate"]
    assert switches.keys() <= node.INPUT_TYPES()["required"].keys()
    return getattr(node(), node.FUNCTION)(model=model, **switches)[0].model_options


def test_attention_is_taken_or_left():
    attend = patched(Patcher())["transformer_options"]["optimized_attention_override"]
    q, k, v = torch.randn(3, 2, 256, 128)
    heads = [x.view(2, 256, 4, 32).transpose(1, 2) for x in (q, k, v)]
    mask = torch.randn(2, 1, 256)

    def own(*arguments, **options):
        return "ComfyUI's"

    expected = sdpa(*heads, mask[:, None])
    torch.testing.assert_close(
        attend(own, q, k, v, 4, mask, transformer_options={}), expected.transpose(1, 2).flatten(2)
    )
    torch.testing.assert_close(
        attend(own, *heads, 4, mask=mask, skip_reshape=True, skip_output_reshape=True), expected
    )
    assert attend(own, q, k, v, 4, attn_precision=torch.float32) == "ComfyUI's"
    assert attend(own, q, k, v, 4, scale=2) == "ComfyUI's"
    assert attend(own, q.double(), k.double(), v.double(), 4) == "ComfyUI's"


def test_a_step_runs_inside_a_block_and_through_an_earlier_wrapper():
    def apply_model(x, timestep, weight):
        return torch.nn.functional.linear(x, weight) + timestep

    model = Patcher(
        model_function_wrapper=lambda apply, step: -apply(step["input"], step["timestep"], **step["c"])
    )
    options = patched(model, attention=False)
    wrapper = options["model_function_wrapper"].to("cpu")
    out = wrapper(apply_model, {"input": torch.ones(1, 2), "timestep": 1, "c": {"weight": torch.ones(1, 2)}})
    assert out.item() == -3
    assert wrapper.acceleration.left == {"a linear layer is on cpu, not on a GPU that Headroom can use": 1}
    assert options["transformer_options"] == {}
    assert model.model_options["model_function_wrapper"] is not wrapper
