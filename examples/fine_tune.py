"""Fine-tunes a small pretrained language model on sequences that are packed end to end, with no padding."""

import argparse
import random
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorWithFlattening

import headroom
import headroom.transformers  # Registers the name.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the model hub, or a folder")
parser.add_argument("--steps", type=int, default=20)
arguments = parser.parse_args()

device = "cuda" if torch.cuda.is_available() and headroom.gpu_count() else "cpu"
torch.manual_seed(0)
rng = random.Random(0)
tokenizer = AutoTokenizer.from_pretrained(arguments.model)
model = AutoModelForCausalLM.from_pretrained(arguments.model, attn_implementation="headroom").to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)
# It joins the sequences and gives their offsets, which keep each from seeing the others.
pack = DataCollatorWithFlattening(return_flash_attn_kwargs=True)


def exercise() -> str:
    words = " ".join(rng.choices(["red", "green", "blue", "black", "white"], k=rng.randint(2, 9)))
    return f"Say {words} in capitals: {words.upper()}."


def batch() -> dict[str, Any]:
    packed = pack([{"input_ids": tokenizer(exercise()).input_ids} for _ in range(6)])
    return {name: x.to(device) if torch.is_tensor(x) else x for name, x in packed.items()}


def loss_on(inputs: dict[str, Any]) -> Any:
    with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
        return model(**inputs, use_cache=False).loss


held_out = batch()
before = loss_on(held_out).item()
model.train()
for _ in range(arguments.steps):
    loss_on(batch()).backward()
    optimizer.step()
    optimizer.zero_grad()
model.eval()
print(f"On other sequences, the loss went from {before:.2f} to {loss_on(held_out).item():.2f}")
