"""Times a whole training step of a Llama: with Headroom on a packed batch, and with SDPA on the padded one.

    PYTHONPATH=build/python python bench/attend_training.py [--layers 16] [--sequences 24]

The model has the shape of Llama 3.2 1B, a vocabulary of 32,000 and random BF16 weights. A step is the forward
pass, the backward pass and AdamW. It needs a GPU and transformers.
"""

import argparse
import statistics
import time
from typing import Any

import torch
from attend_peers import lengths
from transformers import AutoModelForCausalLM, DataCollatorWithFlattening, LlamaConfig

import headroom.transformers  # noqa: F401

STEPS = 4
VOCABULARY = 32_000


def measure(model: Any, optimizer: torch.optim.Optimizer, inputs: dict[str, Any]) -> str:
    inputs = {name: x.cuda() if torch.is_tensor(x) else x for name, x in inputs.items()}
    seconds = []
    for _ in range(STEPS):
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        loss = model(**inputs, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated() / 1e9
    return (
        f"{statistics.median(seconds[1:]) * 1e3:6.1f} ms, {peak:5.1f} GB at the peak, loss {loss.item():.4f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--sequences", type=int, default=24, help="each of 64 to 1024 tokens")
    arguments = parser.parse_args()
    torch.manual_seed(1)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=arguments.layers,
        num_attention_heads=32,
        num_key_value_heads=8,
    )
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
    # The weights stay as they are, so that the losses can be compared.
    optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)
    sequences = [torch.randint(1, VOCABULARY, (length,)) for length in lengths(arguments.sequences, 64, 1024)]
    tokens = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
    padded = {
        "input_ids": tokens,
        "attention_mask": tokens > 0,
        "labels": tokens.masked_fill(tokens == 0, -100),
    }
    packed = DataCollatorWithFlattening(return_flash_attn_kwargs=True)(
        [{"input_ids": x.tolist()} for x in sequences]
    )
    print(
        f"{torch.cuda.get_device_name()}: {sum(map(len, sequences))} tokens, or {tokens.numel()} with padding"
    )
    for attention, layout, inputs in (
        ("headroom", "packed", packed),
        ("sdpa", "packed", packed),
        ("headroom", "padded", padded),
        ("sdpa", "padded", padded),
    ):
        model.set_attn_implementation(attention)
        print(f"{attention:9}{layout:7}{measure(model, optimizer, inputs)}")


if __name__ == "__main__":
    main()
