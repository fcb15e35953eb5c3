import copy
import os

import pytest

import headroom

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("headroom.transformers")

SMALL = {
    "vocab_size": 100,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
    "initializer_range": 0.1,
}
GROUPED = {**SMALL, "num_key_value_heads": 2, "head_dim": 32}
DECODERS = {
    "llama": GROUPED,
    "gemma2": {**GROUPED, "sliding_window": 8, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 16},
}


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def random_model(kind, settings, device="cpu", auto="AutoModelForCausalLM", attention="eager"):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    return getattr(transformers, auto).from_config(config, attn_implementation=attention).to(device).eval()


def switched(model):
    ours = copy.deepcopy(model)
    ours.set_attn_implementation("headroom")
    assert ours.config._attn_implementation == "headroom"
    return ours


def prompts(side, device="cpu", lengths=(21, 3, 12)):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    mask = mask.flip(1) if side == "left" else mask
    tokens = torch.randint(2, 100, mask.shape, generator=torch.Generator().manual_seed(0))
    return {"input_ids": (tokens * mask).to(device), "attention_mask": mask.long().to(device)}


def real_outputs(model, inputs):
    return model(**inputs)[0][inputs["attention_mask"].bool()].float()


def assert_generates_alike(ours, eager, inputs, tolerance=1e-4, **options):
    options |= {
        "max_new_tokens": 8,
        "do_sample": False,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    actual, expected = (model.generate(**inputs, **options) for model in (ours, eager))
    assert torch.equal(actual.sequences, expected.sequences)
    torch.testing.assert_close(actual.logits, expected.logits, atol=tolerance, rtol=0)


@pytest.mark.skipif(
    "1" in (os.environ.get("HF_HUB_OFFLINE"), os.environ.get("HEADROOM_REQUIRE_GPU")),
    reason="it needs the network; GPU runs test random weights",
)
def test_a_pretrained_model_gives_its_eager_logits():
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    ours, eager = (
        transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation=attention)
        for attention in ("headroom", "eager")
    )
    tokenizer.pad_token = tokenizer.eos_token
    texts = ["Hello", "The capital of France is", "A long time ago, in a village by the sea, there lived a"]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    # The logits are near -100, where FP32's step is 8e-6.
    torch.testing.assert_close(real_outputs(ours, inputs), real_outputs(eager, inputs), atol=1e-3, rtol=0)
    assert_generates_alike(ours, eager, inputs, 1e-3, pad_token_id=tokenizer.eos_token_id)


@pytest.mark.filterwarnings("ignore:`past_key_values` is deprecated")
@pytest.mark.parametrize("kind", DECODERS)
def test_in_16_bits_prefill_and_decoding_are_as_accurate_as_eager(torch_device, kind):
    inputs = prompts("left", torch_device, (150, 7, 70))
    tokens, mask = inputs.values()

    def stepwise(model):
        steps, cache = [], None
        for start, stop in (0, 145), (145, 148), (148, 149), (149, 150):
            output = model(tokens[:, start:stop], attention_mask=mask[:, :stop], past_key_values=cache)
            steps.append(output.logits)
            cache = output.past_key_values
        return torch.cat(steps, 1)[mask.bool()].float()

    model = random_model(kind, DECODERS[kind], torch_device)
    exact = real_outputs(model, inputs)
    eager_error = (stepwise(model.half()) - exact).abs().max()
    assert (stepwise(switched(model)) - exact).abs().max() <= 2 * eager_error < 0.05 * exact.abs().max()


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generates_as_eager(kind, cache):
    eager = random_model(kind, DECODERS[kind])
    assert_generates_alike(switched(eager), eager, prompts("left"), cache_implementation=cache)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [*DECODERS.items(), ("bert", SMALL), ("modernbert", {**SMALL, "local_attention": 8})],
)
def test_decoders_and_encoders_take_either_padding(kind, settings, side, monkeypatch):
    monkeypatch.setattr(headroom.transformers, "_MASK_ELEMENTS_AT_ONCE", 500)
    eager, inputs = random_model(kind, settings, auto="AutoModel"), prompts(side, lengths=(21, 3, 12, 19, 17))
    torch.testing.assert_close(
        real_outputs(switched(eager), inputs), real_outputs(eager, inputs), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", GROUPED),
        ("mistral", {**GROUPED, "sliding_window": 8}),
        ("clip_text_model", {**SMALL, "eos_token_id": 2}),
        ("bert", SMALL),
        ("modernbert", {**SMALL, "local_attention": 8}),
    ],
)
def test_padded_positions_are_those_of_sdpa(torch_device, kind, settings, side):
    """Eager differs from it only after a query that sees no key."""
    inputs = prompts(side, lengths=(21, 3, 12, 19, 17))
    sdpa = random_model(kind, settings, auto="AutoModel", attention="sdpa")
    dtype, tolerance = (torch.float32, 1e-4) if torch_device == "cpu" else (torch.float16, 0.05)
    ours = switched(sdpa).to(torch_device, dtype)
    actual = ours(**{name: tensor.to(torch_device) for name, tensor in inputs.items()})[0]
    torch.testing.assert_close(actual.cpu().float(), sdpa(**inputs)[0], atol=tolerance, rtol=0)


@pytest.mark.parametrize("kind", DECODERS)
def test_the_loss_of_a_batch_padded_on_the_right_is_eagers(kind):
    eager, inputs = random_model(kind, DECODERS[kind]), prompts("right", lengths=(21, 15, 18))
    actual, expected = (model(**inputs, labels=inputs["input_ids"]) for model in (switched(eager), eager))
    torch.testing.assert_close(actual.logits, expected.logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(actual.loss, expected.loss)


def test_cross_attention_keeps_queries_where_the_keys_are_padding():
    sizes = {"decoder_layers": 1, "decoder_attention_heads": 4, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
    eager = random_model("bart", {**SMALL, **sizes, "init_std": 0.1}, auto="AutoModelForSeq2SeqLM")
    inputs = {**prompts("right"), "decoder_input_ids": prompts("left", lengths=(21, 21, 21))["input_ids"]}
    torch.testing.assert_close(switched(eager)(**inputs).logits, eager(**inputs).logits, atol=1e-4, rtol=0)


def test_a_model_without_a_mask():
    eager = random_model("vit", {**SMALL, "image_size": 32, "patch_size": 8}, auto="AutoModel")
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(switched(eager)(images)[0], eager(images)[0], atol=1e-4, rtol=0)


def test_a_mask_of_the_caller_is_followed():
    eager, tokens = random_model("llama", GROUPED), prompts("left")["input_ids"]
    mask = torch.where(torch.ones(1, 1, 21, 21).tril(2).triu(-4) > 0, 0, torch.finfo().min)
    mask[..., :3, :] = torch.finfo().min
    actual, expected = (model(tokens, attention_mask=mask).logits for model in (switched(eager), eager))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attention_mask": torch.tensor([[1, 1, 0, 1, 1, 1]])}, "hides keys between"),
        ({"attention_mask": torch.full((1, 1, 6, 6), -0.5)}, "bias"),
        ({"position_ids": torch.tensor([[0, 1, 2, 0, 1, 2]]), "use_cache": False}, "mask is not supported"),
        ({"output_attentions": True}, "output_attentions"),
        ({"s_aux": torch.ones(4)}, "s_aux"),
    ],
)
def test_what_cannot_be_expressed_raises(options, message):
    model = random_model("llama", GROUPED, attention="headroom")
    with pytest.raises(headroom.InputError, match=message):
        model(torch.ones(1, 6, dtype=torch.long), **options)


def test_a_model_with_attention_of_its_own_raises():
    model = random_model("bloom", SMALL, attention="headroom")
    with pytest.raises(headroom.InputError, match="computes with its attention mask"):
        model(**prompts("left"))
