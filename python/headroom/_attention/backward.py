from headroom._arrays.frameworks import Array
from headroom._arrays.tracers import refuse_symbols
from headroom._attention.arrays import differentiate_arrays
from headroom._attention.batch import Batch, Gradients, key_bounds, refuse_ambiguous_mask
from headroom._attention.options import Window, options_of
from headroom._attention.refusals import require_seed
from headroom._lanes import Lane, visiting
from headroom._request import Progress


def attend_backward(
    d_out: Array,
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    cu_seqlens_q: Array | None = None,
    cu_seqlens_k: Array | None = None,
    *,
    d_lse: Array | None = None,
    mask_gradient: bool = False,
    seqlens_q: Array | None = None,
    seqlens_k: Array | None = None,
    pads_left: bool = False,
    mask: Array | None = None,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    causal: bool = False,
    scale: float | None = None,
    window: Window | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    dropout_seed: int | None = None,
    portable: bool = False,
    check: bool = False,
    device: str = "auto",
    lane: Lane | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> Gradients:
    """The gradients of a call of `attend`, for arrays without autograd. PyTorch's tensors need no such call.

    Args:
        d_out: The gradient of the loss with respect to `out`.
        out, lse: What `attend` returned with `return_lse=True`.
        d_lse: The gradient with respect to `lse`, if the loss depends on that.
        mask_gradient: Also give the gradient of a floating mask, summed along the axes that it broadcasts.
        check: Wait, compare sampled rows with FP64, and raise `NoAnswerError` if they differ.

    The other arguments must be those that `attend` was given.
    """
    options = options_of(causal, scale, window, softcap, pads_left, portable, check, dropout, dropout_seed)
    require_seed(dropout, dropout_seed)
    if d_out is None or out is None or lse is None:
        raise TypeError("d_out, out and lse must all be arrays: call attend with return_lse=True")
    refuse_symbols(q, k, v)
    cu_seqlens_k, seqlens_k = key_bounds(q, k, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k)
    if mask is not None:
        refuse_ambiguous_mask(q, mask)
    batch = Batch(q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k, None, mask, alibi_slopes, sinks)
    outputs = out, lse, d_out, d_lse
    with visiting(lane, device, *batch, *outputs) as visit:
        gradients = differentiate_arrays(
            batch, outputs, mask_gradient, options, visit.device, threads, progress
        )
        visit.outputs.extend(gradients)
    return gradients
