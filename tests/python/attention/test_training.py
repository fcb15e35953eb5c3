"""Models of transformers train as they do with eager attention."""

import os
import re
from pathlib import Path

import pytest

from support import run_python

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("headroom.transformers")

from models import DECODERS, GROUPED, SMALL, T5, UNUSUAL_DECODERS, prompts, random_model, switched  # noqa: E402

MODELS = {
    **{kind: (settings, "AutoModelForCausalLM") for kind, settings in (DECODERS | UNUSUAL_DECODERS).items()},
    "bert": (SMALL, "AutoModelForMaskedLM"),
    "t5": ({**T5, "decoder_start_token_id": 0}, "AutoModelForSeq2SeqLM"),
}


def gradient_of(model, inputs):
    model.zero_grad()
    model(**inputs).loss.backward()
    return {name: x.grad for name, x in model.named_parameters() if x.grad is not None}


def labelled(inputs):
    return inputs | {"labels": inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)}


@pytest.mark.parametrize("kind", MODELS)
def test_every_parameter_gets_eagers_gradient_in_eval_mode(kind):
    settings, auto = MODELS[kind]
    eager, ours = (random_model(kind, settings, auto=auto, attention=name) for name in ("eager", "headroom"))
    inputs = labelled(prompts("right"))
    torch.testing.assert_close(gradient_of(ours, inputs), gradient_of(eager, inputs), atol=2e-5, rtol=1e-3)


def test_dropout_survives_checkpointing_and_compiling(torch_device):
    model = switched(random_model("llama", GROUPED | {"attention_dropout": 0.3}, torch_device)).train()
    inputs = labelled(prompts("right", torch_device)) | {"use_cache": False}

    def seeded(run, seed=0):
        torch.manual_seed(seed)
        model.zero_grad()
        with torch.autocast(torch_device, torch.bfloat16, enabled=torch_device == "cuda"):
            loss = run(**inputs).loss
        loss.backward()
        return model.model.layers[0].self_attn.q_proj.weight.grad

    expected = seeded(model)
    tolerance = expected.abs().max().item() / 30
    assert (seeded(model, 1) - expected).abs().max() > 3 * tolerance
    compiled = seeded(torch.compile(model, fullgraph=True, backend="aot_eager"))
    getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
    for actual in compiled, seeded(model):
        torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def test_fifty_packed_steps_follow_eagers_loss_on_padded_ones(torch_device):
    eager = random_model("llama", GROUPED | {"initializer_range": 0.02}, torch_device).train()
    pack = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    generator = torch.Generator().manual_seed(0)
    batches = []
    for _ in range(50):  # Each sequence repeats three tokens, which only attention can learn to follow.
        lengths = torch.randint(5, 40, (6,), generator=generator).tolist()
        batches.append([torch.randint(2, 12, (3,), generator=generator).repeat(14)[:n] for n in lengths])

    def padded(sequences):
        tokens = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
        return labelled({"input_ids": tokens, "attention_mask": (tokens > 0).long()})

    def losses(model, collate):
        optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
        for batch in batches:
            inputs = {
                name: x.to(torch_device) if torch.is_tensor(x) else x for name, x in collate(batch).items()
            }
            with torch.autocast(torch_device, torch.bfloat16, enabled=torch_device == "cuda"):
                loss = model(**inputs).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()

    ours = list(losses(switched(eager), lambda batch: pack([{"input_ids": x.tolist()} for x in batch])))
    assert ours == pytest.approx(list(losses(eager, padded)), rel=1e-3 if torch_device == "cpu" else 2e-2)
    assert ours[-1] < ours[0] / 2


@pytest.mark.skipif(
    "1" in (os.environ.get("HF_HUB_OFFLINE"), os.environ.get("HEADROOM_REQUIRE_GPU")),
    reason="it needs the network; GPU runs test random weights",
)
def test_the_example_fine_tunes_a_pretrained_model():
    printed = run_python(Path(__file__).parents[3] / "examples" / "fine_tune.py", "--steps", "4").stdout
    before, after = map(float, re.search(r"loss went from ([\d.]+) to ([\d.]+)", printed).groups())
    assert after < before - 0.5
