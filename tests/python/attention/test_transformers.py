import copy
import os

import pytest

import headroom

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("headroom.transformers")

from models import DECODERS, GROUPED, SMALL, T5, UNUSUAL_DECODERS, prompts, random_model, switched  # noqa: E402


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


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


@pytest.mark.parametrize("kind", DECODERS | UNUSUAL_DECODERS)
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generates_as_eager(kind, cache):
    eager = random_model(kind, (DECODERS | UNUSUAL_DECODERS)[kind])
    assert_generates_alike(switched(eager), eager, prompts("left"), cache_implementation=cache)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [*DECODERS.items(), ("bert", SMALL), ("modernbert", {**SMALL, "local_attention": 8})],
)
def test_decoders_and_encoders_take_either_padding(kind, settings, side):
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


def test_a_layer_that_wrongly_calls_itself_causal_stays_bidirectional():
    sizes = {"hidden_size": 64, "num_hidden_layers": 2}
    parts = {"text_config": {**SMALL, **sizes}, "vision_config": {**sizes, "image_size": 32}}
    eager = random_model("bridgetower", {**sizes, **parts, "num_attention_heads": 4}, auto="AutoModel")
    tokens = prompts("left", lengths=(9, 9))["input_ids"]
    assert_as_eager(eager, "cpu", input_ids=tokens, pixel_values=torch.randn(2, 3, 32, 32))


def test_a_mask_of_the_caller_is_followed():
    eager, tokens = random_model("llama", GROUPED), prompts("left")["input_ids"]
    mask = torch.where(torch.ones(1, 1, 21, 21).tril(2).triu(-4) > 0, 0, torch.finfo().min)
    mask[..., :3, :] = torch.finfo().min
    actual, expected = (model(tokens, attention_mask=mask).logits for model in (switched(eager), eager))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def assert_as_eager(eager, device, **inputs):
    """At every position. A GPU takes 16 bits, so there eager's own error sets the bound."""
    expected = eager(**inputs)[0]
    if device == "cpu":
        torch.testing.assert_close(switched(eager)(**inputs)[0], expected, atol=1e-4, rtol=0)
        return
    eager = copy.deepcopy(eager).to(device, torch.float16)
    inputs = {name: x.to(device) if torch.is_tensor(x) else x for name, x in inputs.items()}
    ours, theirs = ((model(**inputs)[0].cpu() - expected).abs().mean() for model in (switched(eager), eager))
    assert ours <= 2 * theirs


def with_holes():
    inputs = prompts("right", lengths=(21, 18, 21))
    inputs["attention_mask"][:, [2, 5, 6, 13]] = torch.tensor([[0, 1, 1, 0], [1, 0, 0, 1], [1, 1, 1, 1]])
    return inputs


@pytest.mark.parametrize("kind", DECODERS | UNUSUAL_DECODERS)
def test_padding_may_lie_anywhere(torch_device, kind):
    assert_as_eager(random_model(kind, (DECODERS | UNUSUAL_DECODERS)[kind]), torch_device, **with_holes())


def test_t5_has_its_position_biases(torch_device):
    eager = random_model("t5", {**T5, "decoder_start_token_id": 0}, auto="AutoModelForSeq2SeqLM")
    assert_as_eager(eager, torch_device, **with_holes(), decoder_input_ids=with_holes()["input_ids"][:, :9])
    assert_generates_alike(switched(eager), eager, prompts("right"))


def test_a_narrow_encoder_mask_broadcasts_or_is_refused_as_in_eager():
    eager, ours = (random_model("t5", T5, auto="AutoModel", attention=name) for name in ("eager", "headroom"))
    inputs = {"input_ids": torch.ones(2, 3).long(), "encoder_hidden_states": torch.randn(2, 9, 64)}
    mask = torch.tensor([[1, 1, 1, 0, 1], [0, 1, 1, 1, 1]])
    actual, expected = (x.decoder(**inputs, encoder_attention_mask=mask[:, :1])[0] for x in (ours, eager))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    for model in eager, ours:
        with pytest.raises((RuntimeError, headroom.InputError), match="5"):
            model.decoder(**inputs, encoder_attention_mask=mask)


def test_the_tokens_of_an_image_see_each_other(torch_device):
    settings = {
        "text_config": {
            **GROUPED,
            "sliding_window": 8,
            "layer_types": ["sliding_attention", "full_attention"],
        },
        "vision_config": {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
        | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8},
        "mm_tokens_per_image": 4,
        "image_token_index": 1,
    }
    eager, inputs = random_model("gemma3", settings, auto="AutoModelForImageTextToText"), with_holes()
    eager.model.multi_modal_projector.mm_input_projection_weight.normal_(0, 0.1)
    inputs["input_ids"][:, 8:12] = 1
    inputs |= {"token_type_ids": (inputs["input_ids"] == 1).long(), "pixel_values": torch.randn(3, 3, 32, 32)}
    assert_as_eager(eager, torch_device, **inputs)


@pytest.mark.parametrize("kind", DECODERS)
def test_packed_sequences_do_not_see_each_other(kind):
    eager, tokens = random_model(kind, DECODERS[kind]), prompts("left")["input_ids"][:1]
    parts, ours = tokens.split([12, 2, 7], 1), switched(eager)
    expected = torch.cat([eager(part).logits for part in parts], 1)
    positions = {"position_ids": torch.cat([torch.arange(part.shape[1]) for part in parts])[None]}
    offsets = dict.fromkeys(("cu_seq_lens_q", "cu_seq_lens_k"), torch.tensor([0, 12, 14, 21]).int())
    for options in {}, {"use_cache": False}, offsets, {**offsets, "use_cache": False}:
        torch.testing.assert_close(ours(tokens, **positions, **options).logits, expected, atol=1e-4, rtol=0)
    if kind == "llama":
        compiled = torch.compile(ours, backend="eager", fullgraph=True)
        torch.testing.assert_close(compiled(tokens, **positions).logits, expected, atol=1e-4, rtol=0)
    positions["position_ids"].copy_(torch.arange(21))
    torch.testing.assert_close(ours(tokens, **positions).logits, eager(tokens).logits, atol=1e-4, rtol=0)


def test_a_padded_window_makes_no_square_mask():
    model = random_model("gemma2", DECODERS["gemma2"], attention="headroom")
    with torch.profiler.profile(record_shapes=True) as profile:
        model(**prompts("left", lengths=(37, 5)))
    shapes = [
        shape for event in profile.events() if event.name != "aten::alias" for shape in event.input_shapes
    ]
    assert [2, 37] in shapes
    assert not any(shape[-2:] == [37, 37] for shape in shapes)


def test_a_model_may_write_into_its_mask():
    eager, inputs = random_model("llama", GROUPED), with_holes()

    def hide_a_key(_layer, _arguments, options):
        options["attention_mask"][..., 1] = torch.finfo().min

    before = eager(**inputs).logits
    eager.model.layers[0].register_forward_pre_hook(hide_a_key, with_kwargs=True)
    assert (eager(**inputs).logits - before).abs().max() > 0.01
    assert_as_eager(eager, "cpu", **inputs)


@pytest.mark.parametrize(
    ("kind", "settings"), [("bloom", SMALL), ("gpt_neo", {**SMALL, "attention_types": [[["global"], 2]]})]
)
def test_a_model_with_attention_of_its_own_computes_as_eager(kind, settings):
    ours, eager = (random_model(kind, settings, attention=name) for name in ("headroom", "eager"))
    for inputs in prompts("left"), {"input_ids": prompts("left")["input_ids"]}:
        assert torch.equal(ours(**inputs).logits, eager(**inputs).logits)


@pytest.mark.parametrize("kind", ["gemma2", "t5"])
@pytest.mark.parametrize("how", ["compile", "compile each layer", "export"])
def test_a_model_is_traced_whole_and_reads_new_masks(kind, how):
    settings = {**(T5 if kind == "t5" else DECODERS[kind]), "use_cache": False}
    auto = "AutoModelForTextEncoding" if kind == "t5" else "AutoModel"
    model = random_model(kind, settings, auto=auto, attention="headroom")
    first, second = with_holes(), prompts("left")
    expected = model(**second)[0]
    torch.compiler.reset()
    if how == "export":
        model = torch.export.export(model, (), first, strict=False).module()
    else:
        for part in [model] if how == "compile" else model.encoder.block if kind == "t5" else model.layers:
            part.compile(fullgraph=True, backend="aot_eager")
    model(**first)
    torch.testing.assert_close(model(**second)[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["output_attentions", "head_mask"])
def test_what_cannot_be_followed_is_named(name):
    model = random_model("llama", GROUPED, attention="headroom")
    with pytest.raises(headroom.InputError, match=name):
        model(torch.ones(1, 6, dtype=torch.long), **{name: True})
