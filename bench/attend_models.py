"""Compares attn_implementation="headroom" with "eager" on a tiny random model of each architecture.

    python bench/attend_models.py [--device cuda] [--jobs N] [MODEL_TYPE...]

It takes each model type of transformers whose code calls the attention interface. A model runs without
padding, with padding on the right and in the middle, and with padding on the left. Every output is compared
at every position, except for padding on the left: a causal query there sees no key, which gives zeros and in
eager attention the mean of all values. On a GPU the models stay in FP32, and only attention's inputs are
rounded to FP16. The exit status is 1 if a model is wrong, fails without naming the cause, or fewer than 95%
match.
"""

import argparse
import multiprocessing
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import torch
import transformers
from tiny_models import LENGTH, RECIPES, build, candidate_inputs, shrunk
from torch import Tensor
from torch.utils._pytree import tree_leaves
from transformers.models.auto import configuration_auto, modeling_auto

import headroom
import headroom.transformers

MATCHES, REFUSED, FAILS, WRONG = "match eager", "name a cause", "fail without naming a cause", "are wrong"
BYPASSES, UNTRIED = "match without calling the interface", "could not be built or run with eager"
READS_PADDING = "read queries that see no key, and there match sdpa"
LEFT = "padding on the left"

attention = transformers.AttentionInterface()["headroom"]
calls = 0


def counted_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *others: Any, **options: Any
) -> Any:
    global calls
    calls += 1
    heads = (x.half() if x.is_cuda else x for x in (query, key, value))
    return attention(module, *heads, *others, **options)[0].to(query.dtype), None


def architectures() -> dict[str, str]:
    """Each model type, and the name of its plainest class."""
    tables = [table for name, table in vars(modeling_auto).items() if name.endswith("_MAPPING_NAMES")]
    found = {}
    for model_type in configuration_auto.CONFIG_MAPPING_NAMES:
        folder = Path(transformers.__file__).parent / "models"
        folder /= configuration_auto.model_type_to_module_name(model_type)
        names = (table.get(model_type) for table in (modeling_auto.MODEL_MAPPING_NAMES, *tables))
        name = next((name for name in names if name and not str(name).endswith("Config")), None)
        name = name[0] if isinstance(name, tuple) else name
        sources = (path.read_text(encoding="utf-8") for path in folder.glob("modeling_*.py"))
        if name and any(f"class {name}(" in text and "ALL_ATTENTION_FUNCTIONS" in text for text in sources):
            found[model_type] = name
    return found


def paddings(model: Any, inputs: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "no padding", inputs
    names = "input_ids", "inputs_embeds", "input_values", "input_features"
    first = next((inputs[name] for name in names if name in inputs), None)
    if first is not None and "attention_mask" in signature(model.forward).parameters:
        place = torch.arange(first.shape[1]) * LENGTH // first.shape[1]
        right = torch.stack([place >= 0, place < LENGTH - 3]).long()
        yield "padding on the right", inputs | {"attention_mask": right}
        if "input_ids" in inputs:
            holes = torch.stack([place >= 0, (place != 3) & (place != 4) & (place != 10)]).long()
            yield "padding in the middle", inputs | {"attention_mask": holes}
            yield LEFT, inputs | {"attention_mask": right.flip(1)}


def outputs(model: Any, inputs: dict[str, Any], device: str) -> list[Tensor]:
    torch.manual_seed(2)
    with torch.no_grad():
        result = model(**{name: tensor.to(device, copy=True) for name, tensor in inputs.items()})
    if isinstance(result, dict):  # A few models return eager attention's weights unasked.
        result = [value for name, value in result.items() if not name.endswith("attentions")]
    leaves = tree_leaves(result)
    return [x.cpu() for x in leaves if isinstance(x, Tensor) and x.is_floating_point() and x.numel()]


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:160]}"


def eager_answers(model: Any, inputs: dict[str, Any], device: str) -> dict[str, Any]:
    answers = {}
    for label, padded in paddings(model, inputs):
        try:
            expected = outputs(model, padded, device)
            if not expected or any(x.isnan().any() for x in expected):
                raise ValueError("the output is empty or NaN")
            answers[label] = padded, expected
        except Exception:
            if not answers:
                raise
    return answers


def first_that_runs(model_type: str, name: str, device: str) -> tuple[Any, Any, dict[str, Any]]:
    kind, default = getattr(transformers, name), transformers.AutoConfig.for_model(model_type)
    errors: list[Exception] = []
    for sizes in RECIPES:
        try:
            config = shrunk(default, sizes)
            model = build(kind, config, "eager").to(device)
        except Exception as error:
            errors.append(error)
            if isinstance(error, MemoryError) and len(errors) == 1:  # The later recipes are larger.
                break
            continue
        if not (candidates := list(candidate_inputs(model))):
            raise ValueError("no inputs are known for it")
        for inputs in candidates:
            try:
                return kind, config, eager_answers(model, inputs, device)
            except Exception as error:
                errors.append(error)
    raise errors[0]


def largest_error(label: str, inputs: dict[str, Any], actual: list[Tensor], expected: list[Tensor]) -> float:
    """As a share of the output's largest finite value."""
    errors = [0.0]
    for ours, eager in zip(actual, expected, strict=True):
        if label == LEFT:
            if eager.ndim < 3 or eager.shape[:2] != (2, LENGTH):
                continue
            ours, eager = (x[inputs["attention_mask"].bool()] for x in (ours, eager))
        error = (ours - eager).where(ours != eager, 0).abs().nan_to_num(torch.inf).max()
        errors.append(float(error / eager.nan_to_num(0, 0, 0).abs().max().clamp(min=1e-30)))
    return max(errors)


def judge(architecture: tuple[str, str], device: str) -> tuple[str, str, str]:
    model_type, name = architecture
    try:
        kind, config, answers = first_that_runs(model_type, name, device)
    except Exception as error:
        return model_type, UNTRIED, first_line(error)
    before, tolerance = calls, 2e-4 if device == "cpu" else 2e-2
    try:
        model = build(kind, config, "headroom").to(device)
        for label, (inputs, expected) in answers.items():
            actual = outputs(model, inputs, device)
            error = largest_error(label, inputs, actual, expected)
            if error > tolerance and label == LEFT and kind._supports_sdpa:
                sdpa = outputs(build(kind, config, "sdpa").to(device), inputs, device)
                if largest_error("", inputs, actual, sdpa) <= tolerance:
                    return model_type, READS_PADDING, ""
            if error > tolerance:
                return model_type, WRONG, f"with {label}, by {error:.2g}"
    except Exception as error:
        return model_type, REFUSED if isinstance(error, headroom.Error) else FAILS, first_line(error)
    return model_type, MATCHES if calls > before else BYPASSES, ""


def prepare() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.AttentionInterface.register("headroom", counted_attention)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model_types", nargs="*", help="by default all")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    arguments = parser.parse_args()
    known = architectures()
    if unknown := set(arguments.model_types) - known.keys():
        parser.error(f"no such model type calls the attention interface: {', '.join(sorted(unknown))}")
    chosen = [(model_type, known[model_type]) for model_type in arguments.model_types or known]
    verdicts = defaultdict(list)
    with multiprocessing.get_context("spawn").Pool(arguments.jobs, prepare) as pool:
        for model_type, verdict, detail in pool.imap_unordered(
            partial(judge, device=arguments.device), chosen
        ):
            verdicts[verdict].append(model_type)
            if verdict != MATCHES:
                print(f"{model_type:32} {verdict}{detail and ': '}{detail}", flush=True)
    print(
        f"\nOf {len(chosen)} architectures in transformers {transformers.__version__}, on {arguments.device}:"
    )
    for verdict in MATCHES, READS_PADDING, REFUSED, FAILS, WRONG, BYPASSES, UNTRIED:
        print(f"{len(verdicts[verdict]):5} {verdict}")
    compared = sum(len(verdicts[verdict]) for verdict in (MATCHES, READS_PADDING, REFUSED, FAILS, WRONG))
    share = len(verdicts[MATCHES]) / max(compared, 1)
    print(f"{share:.1%} of the {compared} that ran and called the interface match.")
    return int(bool(verdicts[WRONG] or verdicts[FAILS]) or share < 0.95)


if __name__ == "__main__":
    sys.exit(main())
