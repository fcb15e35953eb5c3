"""Tiny random models of transformers, and prompts for them."""

import copy

import torch
import transformers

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
# Every expert is chosen, since rounding could change a router's choice.
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 2}
LATENT = {
    "q_lora_rank": 16,
    "kv_lora_rank": 16,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
}
UNUSUAL_DECODERS = {
    "gpt_oss": {**GROUPED, **EXPERTS, "sliding_window": 8},
    "deepseek_v3": {**SMALL, **LATENT, "num_key_value_heads": 4},
    "llama4_text": {**GROUPED, **EXPERTS, "attention_chunk_size": 8, "intermediate_size_mlp": 64},
}
T5 = {"vocab_size": 100, "d_model": 64, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 4}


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
