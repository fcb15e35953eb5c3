import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

import numpy as np

from headroom import _native
from headroom._arrays.frameworks import Array, leading, refuse_capture
from headroom._arrays.tracers import eagerly, is_differentiated
from headroom._errors import InputError
from headroom._lanes import Lane, visiting
from headroom._linear.system import Form, common_type, densified, is_stack_of_vectors, stack_shape
from headroom._request import Progress, requesting

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class LstsqInfo:
    """What happened in a fit."""

    device: str
    seconds: float
    method: str
    """One of "fp32 gram", "fp64 gram", "shifted gram", "qr" and "svd"."""
    iterations: int
    rank: int
    backward_error: float
    """The least change of the scaled matrix that makes x exact, relative to its Frobenius norm."""


class _Options(TypedDict, total=False):
    ridge: float
    rcond: float | None
    device: str
    lane: Lane | None
    threads: int
    progress: Progress


def _as_numbers(table: Any) -> Any:
    """pandas gives objects for columns that are nullable, or that mix floats and booleans."""
    if not hasattr(table, "to_numpy") or (array := np.asarray(table)).dtype != object:
        return table
    try:
        return array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the table holds something that is not a number: {error}") from None


def _fit_all(
    a: Array,
    b: Array,
    *,
    keeps_factors: bool,
    ridge: float,
    rcond: float | None,
    device: str,
    lane: Lane | None,
    threads: int,
    progress: Progress,
) -> tuple[Array, _native.Fits]:
    """For a `b` of matrices."""
    framework, like = leading(a, b)
    with visiting(lane, device, a, b) as visit, framework.scope(like):
        refuse_capture(like, "nothing can be fitted, since a fit waits to check its answer")
        a, b = (framework.adopt(x, like) for x in (a, b))
        matrix, sides = Form.of(framework, a, "a"), Form.of(framework, b, "b")
        stack, type_name = stack_shape(matrix, sides), common_type(matrix, sides)
        a, b = framework.cast(a, common_type(matrix)), framework.cast(b, type_name)
        x = framework.allocate((*stack, a.shape[-1], b.shape[-1]), type_name, like)
        place = framework.place(like, visit.device)
        with requesting("fitting", place, threads, progress) as request:
            a, b, solved = map(framework.export, (a, b, x))
            fits = _native.Fits(a, b, solved, request, ridge, rcond, keeps_factors, place.owner)
        visit.outputs.append(x := framework.written(x))
        return x, fits


@overload
def lstsq(
    a: Array, b: Array, *, return_info: Literal[False] = ..., **options: "Unpack[_Options]"
) -> Array: ...
@overload
def lstsq(
    a: Array, b: Array, *, return_info: Literal[True], **options: "Unpack[_Options]"
) -> tuple[Array, LstsqInfo | Any]: ...
@eagerly
def lstsq(
    a: Array,
    b: Array,
    *,
    return_info: bool = False,
    ridge: float = 0.0,
    rcond: float | None = None,
    device: str = "auto",
    lane: Lane | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> Any:
    """The x that minimises |a @ x - b|, and the shortest one if `a` is wide.

    Args:
        a: (..., m, n), from NumPy, PyTorch, CuPy or JAX.
        b: (m,) or (..., m, k), or a stack of vectors as in `solve`.
        return_info: Also return an `LstsqInfo`; for a stack, a list of them.
        ridge: Adds ridge * |x|^2 to what is minimised.
        rcond: Singular values up to this share of the largest count as zero, as in NumPy. Not with a ridge.
        device, lane, threads, progress: As in `solve`.

    Raises:
        SingularError: Without `rcond`, for a matrix that is rank-deficient to FP64 precision.
        NoAnswerError: No answer had a small backward error.
    """
    if hasattr(a, "toarray"):
        raise InputError("lstsq takes a dense matrix: call toarray() on a")
    a, b = _as_numbers(a), _as_numbers(densified(b))
    shape_a, shape_b = (tuple(np.shape(x)) for x in (a, b))
    if len(shape_a) < 2:
        raise InputError(f"a must have two axes or more, but has shape {shape_a}")
    if any(getattr(number, "requires_grad", False) for number in (ridge, rcond)):
        raise InputError("ridge and rcond get no gradient: detach them")
    is_vector = len(shape_b) == 1 or is_stack_of_vectors(shape_a, shape_b)
    if shape_b[-1 if is_vector else -2 :][:1] != shape_a[-2:-1]:
        raise InputError(
            f"a has shape {shape_a}, which does not fit b's {shape_b}: b needs {shape_a[-2]} rows"
        )
    if np.ndim(ridge) or (rcond is not None and np.ndim(rcond)):
        raise InputError("ridge and rcond are single numbers; for a ridge of each column, scale the columns")
    ridge, rcond = float(ridge or 0), None if rcond is None else float(rcond)
    if is_vector:
        b = (b if hasattr(b, "__dlpack__") else np.asanyarray(b))[..., None]
    fit_all = functools.partial(
        _fit_all, ridge=ridge, rcond=rcond, device=device, lane=lane, threads=threads, progress=progress
    )
    if is_differentiated(a, b):
        from headroom._linear.autograd import fit_with_gradients

        x, fits = fit_with_gradients(a, b, fit_all)
    else:
        x, fits = fit_all(a, b, keeps_factors=False)
    infos = [LstsqInfo(**fields) for fields in fits.infos()] if return_info else []
    is_stack = x.ndim > 2
    x = x[..., 0] if is_vector else x
    return (x, infos if is_stack else infos[0]) if return_info else x
