"""The arrays of one call of `attend`."""

from typing import NamedTuple

from headroom._arrays.frameworks import Array
from headroom._errors import InputError


class Batch(NamedTuple):
    """In the order of the extension's arguments."""

    q: Array
    k: Array
    v: Array
    cu_seqlens_q: Array | None = None
    cu_seqlens_k: Array | None = None
    seqlens_q: Array | None = None
    seqlens_k: Array | None = None
    block_table: Array | None = None
    mask: Array | None = None
    alibi_slopes: Array | None = None
    sinks: Array | None = None
    dropout_offset: Array | None = None
    """One int64 beside q, which is added to the seed."""


class Gradients(NamedTuple):
    """What `attend_backward` returns. Each has the shape of its array."""

    dq: Array
    dk: Array
    dv: Array
    d_mask: Array | None
    """Only with `mask_gradient=True`."""
    d_sinks: Array | None
    """In float32, if there are sinks."""


def key_bounds(
    q: Array,
    k: Array,
    cu_seqlens_q: Array | None,
    cu_seqlens_k: Array | None,
    seqlens_q: Array | None,
    seqlens_k: Array | None,
) -> tuple[Array | None, Array | None]:
    """The keys' offsets and lengths, which are the queries' unless they are given."""
    if cu_seqlens_q is None:
        if cu_seqlens_k is not None:
            raise InputError("cu_seqlens_k needs cu_seqlens_q")
        if seqlens_k is None and seqlens_q is not None and q.ndim == k.ndim == 4 and q.shape[1] != k.shape[1]:
            raise InputError(
                f"q is padded to {q.shape[1]} tokens and k to {k.shape[1]}, so seqlens_k is needed too"
            )
    return (
        cu_seqlens_q if cu_seqlens_k is None else cu_seqlens_k,
        seqlens_q if seqlens_k is None else seqlens_k,
    )


def refuse_ambiguous_mask(q: Array, mask: Array) -> None:
    shape: tuple[int, ...] = getattr(mask, "shape", ())
    if len(shape) == 3 and q.ndim == 4 and 1 < shape[0] == q.shape[0] == q.shape[2]:
        raise InputError(
            f"the mask is {list(shape)}, and its first axis could be the batch or the heads: "
            "pass mask[:, None] for the batch, or mask[None] for the heads"
        )


def lse_shape(q: Array, heads_first: bool = False) -> tuple[int, ...]:
    """As the library writes it: [heads, tokens], or [heads, batch, length]."""
    return (q.shape[1], q.shape[0], q.shape[2]) if heads_first else (*q.shape[-2:-1], *q.shape[:-2])
