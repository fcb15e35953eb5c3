"""Makes a tiny random model of any architecture of transformers, and inputs that it may take."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

import torch
import transformers

LENGTH = 14
LAYERS = 2
MOST_PARAMETERS = 30_000_000


def each(size: int, names: str) -> dict[str, int]:
    return dict.fromkeys(names.split(), size)


# The most that each setting may be, under the names that configurations have for it.
DEPTHS = each(LAYERS, "num_hidden_layers num_layers n_layer n_layers depth encoder_layers decoder_layers")
DEPTHS |= each(LAYERS, "num_decoder_layers num_encoder_layers speech_encoder_layers num_blocks")
EXPERTS = each(4, "num_experts num_local_experts n_routed_experts moe_num_experts zero_expert_num")
EXPERTS |= each(2, "num_experts_per_tok num_experts_per_token moe_topk moe_k top_k_experts")
COUNTS = {
    **DEPTHS,
    **EXPERTS,
    **each(4, "num_codebooks num_quantizers linear_num_key_heads linear_num_value_heads"),
    **each(1, "n_group topk_group first_k_dense_replace num_dense_layers n_shared_experts"),
    **each(1, "attn_layer_offset"),
    **each(2, "attn_layer_period"),
    **each(0, "num_kv_shared_layers num_nextn_predict_layers"),
    **each(8, "sliding_window attention_chunk_size index_topk num_queries mamba_chunk_size"),
    **each(128, "vocab_size vocab_size_per_layer_input src_vocab_size tgt_vocab_size decoder_vocab_size"),
    **each(48, "intermediate_size ffn_dim d_ff encoder_ffn_dim decoder_ffn_dim ffn_hidden_size mlp_dim"),
    **each(48, "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size"),
    **each(48, "intermediate_size_mlp expert_ffn_hidden_size dense_intermediate_size"),
}
# Some configurations have no default for these.
NEEDED = {*EXPERTS, "n_shared_experts", "moe_intermediate_size", "vocab_size", "sliding_window"}
NEEDED |= {"num_key_value_heads", "head_dim"}


def widths(heads: int, key_heads: int, head_size: int) -> dict[str, int]:
    return {
        **each(heads * head_size, "hidden_size d_model n_embd embed_dim dim embedding_size out_hidden_size"),
        **each(heads * head_size, "word_embed_proj_dim output_hidden_size cross_attention_hidden_size"),
        **each(heads * head_size, "encoder_hidden_size projector_hidden_size adapter_dim"),
        **each(heads, "num_attention_heads num_heads n_head n_heads index_n_heads"),
        **each(heads, "encoder_attention_heads encoder_num_attention_heads"),
        **each(heads, "decoder_attention_heads decoder_num_attention_heads"),
        **each(key_heads, "num_key_value_heads encoder_num_key_value_heads decoder_num_key_value_heads"),
        **each(head_size, "head_dim d_kv q_lora_rank kv_lora_rank v_head_dim kv_channels rotary_dim"),
        **each(head_size // 2, "qk_rope_head_dim qk_nope_head_dim"),
    }


# From the cheapest to the one that changes least, since sizes depend on each other in many ways.
RECIPES = (
    COUNTS | widths(4, 2, 16),
    COUNTS | widths(4, 4, 16),
    {name: size for name, size in COUNTS.items() if name not in DEPTHS} | widths(4, 4, 16),
    COUNTS | widths(2, 1, 128),
    COUNTS | widths(2, 2, 64),
    COUNTS,
    DEPTHS,
    {},
)


def of_each_kind(layers: list[Any]) -> list[Any]:
    """The first layer's entry, and the first one that differs from it."""
    return [layers[0], next((kind for kind in layers if kind != layers[0]), layers[0])]


def shrunk(config: Any, sizes: dict[str, int]) -> Any:
    settings = {}
    layers = {getattr(config, name, None) for name in DEPTHS if name in vars(config)}
    for name in inspect.signature(type(config)).parameters:
        value = vars(config).get(name)
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = shrunk(value, sizes)
        elif name in sizes and type(value) is int:
            settings[name] = min(value, sizes[name]) if value > 0 else value
        elif name in sizes and value is None and name in NEEDED:
            settings[name] = sizes[name]
        elif sizes and name == "attn_layer_indices":
            settings[name] = [1]
        elif sizes and name.endswith(("token_id", "token_index")) and type(value) is int and value >= 20:
            settings[name] = 100 + value % 28
        elif sizes and isinstance(value, list | tuple) and len(value) > LAYERS and len(value) in layers:
            settings[name] = of_each_kind(list(value))
        elif name == "image_size" and type(value) is int and type(vars(config).get("patch_size")) is int:
            settings[name] = min(value, 4 * config.patch_size) if sizes else value
    if config.model_type and type(config).model_type != config.model_type:
        settings["model_type"] = config.model_type
    return type(config)(**settings)


def build(kind: Any, config: Any, attention: str) -> Any:
    """The same weights each time. They are large enough that attention is uneven, and no gate is shut."""
    parameters = 0

    def count(_module: Any, _name: str, weights: torch.Tensor) -> None:
        nonlocal parameters
        if (parameters := parameters + weights.numel()) > MOST_PARAMETERS:
            raise MemoryError("no small configuration is known for it")

    torch.manual_seed(0)
    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        model = kind._from_config(copy.deepcopy(config), attn_implementation=attention, dtype=torch.float32)
    with torch.no_grad():
        for weights in filter(torch.is_floating_point, model.parameters()):
            if weights.ndim < 2:
                weights += 0.2 * torch.rand_like(weights)
            else:
                weights.normal_(0, max(weights.shape[1:].numel(), 16) ** -0.5)
    return model.eval()


def setting(config: Any, names: str, default: Any) -> Any:
    """The first of the names that the configuration has, or else its part for images or sound."""
    parts = (getattr(config, f"{part}_config", None) for part in ("vision", "audio", "encoder", "backbone"))
    values = (getattr(part, name, None) for part in (config, *parts) for name in names.split())
    return next((value for value in values if value), default)


def pictures(config: Any) -> Iterator[dict[str, Any]]:
    size, patch = setting(config, "image_size", 64), setting(config, "patch_size", 16)
    sides = tuple(size) if isinstance(size, list | tuple) else (size, size) if type(size) is int else (64, 64)
    channels = setting(config, "num_channels in_channels", 3)
    frames = setting(config, "num_frames frames_per_clip", 2)
    sides = sides if max(sides) <= 512 else (256, 256)
    yield {"pixel_values": torch.randn(2, channels, *sides)}
    if frames * sides[0] * sides[1] <= 2**20:
        for name in "pixel_values", "pixel_values_videos":
            yield {name: torch.randn(2, frames, channels, *sides)}
    if type(patch) is int:
        grid, pixels = torch.tensor([[1, 4, 4], [1, 2, 4]]), channels * patch**2
        patches = torch.randn(24, pixels * setting(config, "temporal_patch_size", 1))
        for name in "hidden_states", "pixel_values":
            yield {name: patches, "grid_thw": grid}
        yield {"pixel_values": torch.randn(24, channels, patch, patch), "grid_thw": grid}
        yield {
            "pixel_values": torch.randn(2, 16, pixels),
            "pixel_attention_mask": (torch.arange(16) < torch.tensor([[16], [8]])).long(),
            "spatial_shapes": grid[:, 1:],
        }


def sounds(config: Any) -> Iterator[dict[str, Any]]:
    bins = setting(config, "num_mel_bins feature_projection_input_dim input_feat_per_channel input_dim", 80)
    yield {"input_values": torch.randn(2, 4800)}
    yield {"input_values": torch.randn(2, 1, 7680)}
    yield {"input_values": torch.randn(2, setting(config, "max_length", 64), bins)}
    yield {"input_features": torch.randn(2, 56, bins)}
    yield {"input_features": torch.randn(2, 56, bins), "input_features_mask": torch.ones(2, 56).long()}
    yield {"input_features": torch.randn(2, 56, setting(config, "hidden_size", 64))}
    yield {"input_features": torch.randn(2, bins, 2 * setting(config, "max_source_positions", 28))}


def candidate_inputs(model: Any) -> Iterator[dict[str, Any]]:
    """Of those that the model's signature allows, the fuller ones come first."""
    names = inspect.signature(model.forward).parameters
    torch.manual_seed(1)
    tokens = torch.randint(20, 100, (2, LENGTH))
    text = {name: tokens for name in ("input_ids", "decoder_input_ids") if name in names}
    has_one_tower = "image_token_id" in vars(model.config) or hasattr(model, "get_placeholder_mask")
    if text and has_one_tower:  # Pictures would need their placeholders among the tokens.
        yield text
    for others in (*pictures(model.config), *sounds(model.config)):
        if others.keys() <= names.keys():
            yield text | others
    if text and not has_one_tower:
        yield text
    if "inputs_embeds" in names:
        yield {"inputs_embeds": torch.randn(2, LENGTH, setting(model.config, "hidden_size", 64))}
