"""Finds the lengths and windows that stand for a dense mask, and proves that they do."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from headroom._arrays.tracers import require_memory, resolved
from headroom._errors import InputError

_Integers = NDArray[np.int64]


@dataclass
class Runs:
    """In sequence i, the `lengths[i]` tokens before token `stops[i]`."""

    stops: _Integers
    lengths: _Integers
    _uploaded: dict[Any, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def as_left_padded(self, pitch: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Offsets and lengths, where sequences start `pitch` tokens apart. A model's layers share them."""
        if (pitch, device) not in self._uploaded:
            ends = np.arange(len(self.stops)) * pitch + self.stops
            both = torch.from_numpy(np.concatenate([[0], ends, self.lengths]).astype(np.int32)).to(device)
            self._uploaded[pitch, device] = both[: len(ends) + 1], both[len(ends) + 1 :]
        return self._uploaded[pitch, device]


@dataclass
class Band:
    """The part of a mask that one call of `attend` computes."""

    queries: Runs
    keys: Runs
    window: tuple[int, int]
    overhang: int = 0
    """How far the runs of queries may go on past the real ones."""


def visible(mask: Tensor, name: str) -> Tensor:
    """[batch, heads, queries, keys], boolean or additive, as booleans without the heads."""
    if mask.is_floating_point():
        seen = mask == 0
        if not (seen | (mask <= torch.finfo(mask.dtype).min)).all():
            raise InputError(f"{name} adds a bias, which is not supported: it may hold only 0 and -inf")
        mask = seen
    elif mask.dtype is not torch.bool:
        raise InputError(f"{name} must be boolean or floating, not {mask.dtype}")
    if mask.shape[1] > 1 and mask.stride(1) != 0 and (mask != mask[:, :1]).any():
        raise InputError(f"{name} differs between heads, which is not supported")
    return mask[:, 0]


def outline(seen: Tensor) -> Tensor:
    """For each query, its first key, the one after its last, and how many it sees: [3, batch, queries]."""
    flags = seen.to(torch.uint8)
    return torch.stack([flags.argmax(-1), seen.shape[-1] - flags.flip(-1).argmax(-1), flags.sum(-1)])


def bands_of(outlined: Tensor, name: str) -> list[Band]:
    first, stop, count = outlined.cpu().numpy()
    seeing = count > 0
    if (seeing & (stop - first != count)).any():
        raise InputError(f"{name} hides keys between those that a query sees, which is not supported")
    if (whole := _fit(first, stop, seeing)) is not None:
        return [whole]
    # Under a causal mask padded on the right, the queries past the last key leave the diagonal.
    at_end = seeing & (stop == np.where(seeing, stop, 0).max(1, keepdims=True))
    past_end = at_end & (at_end.cumsum(1) > 1)
    diagonal, rest = _fit(first, stop, seeing & ~past_end), _fit_past_end(first, stop, past_end)
    if diagonal is None or rest is None:
        raise InputError(f"{name} is not supported: it is not made of padding, a causal mask and a window")
    return [diagonal, rest]


def _enclosing(first: _Integers, stop: _Integers, where: NDArray[np.bool_]) -> tuple[_Integers, _Integers]:
    end = np.where(where, stop, 0).max(1, keepdims=True)
    return np.where(where, first, end).min(1, keepdims=True), end


def _fit_past_end(first: _Integers, stop: _Integers, seeing: NDArray[np.bool_]) -> Band | None:
    """As `_fit`, for queries that all see the last key.

    A sliding window leaves them a triangle of keys, which the end of the batch cuts off at another height in
    each sequence. One window serves them all once further queries have completed the triangles.
    """
    if (band := _fit(first, stop, seeing)) is not None:
        return band
    queries = first.shape[1]
    last_first, end = (np.where(seeing, keys, 0).max(1, keepdims=True) for keys in (first, stop))
    further = last_first + np.arange(1, (end - last_first).max())
    band = _fit(
        np.hstack([first, further]),
        np.hstack([stop, np.broadcast_to(end, further.shape)]),
        np.hstack([seeing, seeing[:, -1:] & (further < end)]),
    )
    return band and replace(band, overhang=max(int(band.queries.stops.max()) - queries, 0))


def _fit(first: _Integers, stop: _Integers, seeing: NDArray[np.bool_]) -> Band | None:
    """The band in which exactly the `seeing` queries see exactly these keys, if there is one."""
    rows = np.arange(first.shape[1])
    query_start, query_stop = _enclosing(rows, rows + 1, seeing)
    key_start, key_stop = _enclosing(first, stop, seeing)
    place = rows - query_stop + key_stop
    left = int((place - first).max(where=seeing, initial=0))
    right = int((stop - 1 - place).max(where=seeing, initial=0))
    band_first, band_stop = np.maximum(place - left, key_start), np.minimum(place + right + 1, key_stop)
    enclosed = (rows >= query_start) & (rows < query_stop)
    if (enclosed & ~(seeing & (band_first == first) & (band_stop == stop))).any():
        return None
    return Band(
        Runs(query_stop[:, 0], (query_stop - query_start)[:, 0]),
        Runs(key_stop[:, 0], (key_stop - key_start)[:, 0]),
        (
            left if (seeing & (first > key_start)).any() else -1,
            right if (seeing & (stop < key_stop)).any() else -1,
        ),
    )


def read_mask(mask: Tensor, shape: tuple[int, ...], name: str) -> list[Band]:
    """The bands of a mask that broadcasts to `shape`, which is [..., heads, queries, keys]."""
    require_memory(torch, mask)
    if type(mask) not in (Tensor, torch.nn.Parameter):
        raise InputError(f"{name} must be a plain tensor: {type(mask).__name__} is not supported")
    if mask.ndim > len(shape) or any(
        m not in (1, n) for m, n in zip(mask.shape[::-1], shape[::-1], strict=False)
    ):
        raise InputError(f"{name} is {list(mask.shape)}, which does not broadcast to {list(shape)}")
    mask = resolved(torch, mask.detach())[(None,) * (len(shape) - mask.ndim)]
    *batch, _, queries, keys = shape
    seen = visible(mask.reshape(-1, *mask.shape[-3:]), name)
    outlined = outline(seen.expand(-1, -1, keys)).reshape(3, *mask.shape[:-3], -1)
    return bands_of(outlined.expand(3, *batch, queries).reshape(3, -1, queries), name)
