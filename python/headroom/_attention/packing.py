"""Finds the sequences that a row of transformers' `position_ids` packs."""

from typing import Any

import torch
from torch import Tensor

from headroom._arrays.tracers import is_virtual
from headroom._attention.autograd import is_traced


def _offsets_without_waiting(positions: Tensor) -> Tensor:
    """There is a sequence for each token, and those that are left over are empty."""
    sequences = (positions == 0).cumsum(0)
    wanted = torch.arange(positions.size(0) + 1, device=positions.device) + sequences[0]
    return torch.searchsorted(sequences, wanted, out_int32=True)


def packed_offsets(layer: object, position_ids: Any, tokens: int) -> Tensor | None:
    """A sequence begins wherever the positions return to 0, as under "flash_attention_2"."""
    if not isinstance(position_ids, Tensor) or position_ids.shape != (1, tokens):
        return None
    if (
        is_traced()
        or is_virtual(torch, position_ids)
        or (position_ids.is_cuda and torch.cuda.is_current_stream_capturing())
    ):
        return _offsets_without_waiting(position_ids[0])
    # Only the first layer waits for the GPU. A layer that comes again has begun another forward pass.
    layers, offsets = vars(position_ids).get("_headroom_packing", ({id(layer)}, None))
    if id(layer) in layers:
        starts = ((position_ids[0, 1:] == 0).nonzero()[:, 0] + 1).tolist()
        layers, offsets = set(), position_ids.new_tensor([0, *starts, tokens]).int() if starts else None
    vars(position_ids)["_headroom_packing"] = layers | {id(layer)}, offsets
    return offsets  # type: ignore[no-any-return]
