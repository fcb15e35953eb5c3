from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

import numpy as np

from headroom import _native
from headroom._arrays.frameworks import Array, leading
from headroom._arrays.tracers import eagerly, is_differentiated
from headroom._lanes import Lane, visiting
from headroom._linear.factorization import factorize
from headroom._linear.info import SolveInfo, describe
from headroom._linear.options import Accuracy, Factor, Refine, Singular, solve_options
from headroom._linear.sparse import Storage, is_sparse, sparse_matrix
from headroom._linear.structure import Structure, as_assumed
from headroom._linear.system import System, densified, engine_matrix, in_class_of
from headroom._request import Progress, requesting

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Up to these orders, solving a stack again is quicker than keeping factors for each matrix.
_LARGEST_SMALL_ORDER = 64
_LARGEST_SMALL_ORDER_ON_GPU = 2048


class _Options(TypedDict, total=False):
    assume_a: Structure | None
    lower: bool
    transposed: bool
    check_finite: bool
    overwrite_a: bool
    overwrite_b: bool
    factor: Factor
    refine: Refine
    accuracy: Accuracy
    singular: Singular
    storage: Storage
    device: str
    lane: Lane | None
    threads: int
    progress: Progress


@overload
def solve(
    a: Array, b: Array, *, return_info: Literal[False] = ..., **options: "Unpack[_Options]"
) -> Array: ...
@overload
def solve(
    a: Array, b: Array, *, return_info: Literal[True], **options: "Unpack[_Options]"
) -> tuple[Array, SolveInfo | Any]: ...
@eagerly
def solve(
    a: Array,
    b: Array,
    *,
    return_info: bool = False,
    assume_a: Structure | None = None,
    lower: bool = False,
    transposed: bool = False,
    check_finite: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    factor: Factor = "auto",
    refine: Refine = "auto",
    accuracy: Accuracy = "standard",
    singular: Singular = "refuse",
    storage: Storage = "auto",
    device: str = "auto",
    lane: Lane | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> Any:
    """Solve a @ x = b to the accuracy of its type, with the shapes and types of `numpy.linalg.solve`.

    Args:
        a: (..., n, n), from NumPy, PyTorch, CuPy or JAX, or a sparse matrix or array from SciPy.
        b: (n,) or (..., n, k). Where neither fits, it may be a stack of vectors (..., n), as in PyTorch.
        return_info: Also return a `SolveInfo` with error estimates; for a stacked `a`, a list of them.
        assume_a, lower: As in SciPy, they say which part of `a` is read. The method is still chosen freely.
        transposed: Solve a.T @ x = b.
        check_finite, overwrite_a, overwrite_b: SciPy's. Every entry is checked, and none is overwritten.
        factor: The precision to factor in first. FP64 follows whenever it fails.
        refine: Classic iterative refinement ("ir"), or "gmres".
        accuracy: "standard" is NumPy's; "full" refines on until x is right to its last digits; "backward"
            stops once the equations hold to the rounding of x's type, which saves float32 data some steps.
        singular: "allow" answers for a matrix that is singular to FP64 precision, unless a pivot is exactly
            zero. The residual is then small, but x is one of many solutions, as `SolveInfo.singular` says.
        storage: Of the factors. Under "auto" a sparse `a` is judged by its size and fill.
        device: "auto", "cpu", "gpu" or "gpu:N". Arrays on a GPU are solved there, on the current stream.
        lane: Run there, in order with the current stream if the arrays are on a GPU.
        threads: 0 is all cores.
        progress: A function of the finished share, or whether to show it. By default, where someone watches.

    Raises:
        SingularError: A `numpy.linalg.LinAlgError`.
        NoAnswerError: No answer passed the acceptance rule.
    """
    a, b = as_assumed(a, assume_a, lower), densified(b)
    if transposed and np.ndim(a) > 1:
        a = a.T if hasattr(a, "tocoo") else (a if hasattr(a, "swapaxes") else np.asarray(a)).swapaxes(-1, -2)
    if is_differentiated(a, b):
        method = {"factor": factor, "refine": refine, "accuracy": accuracy, "singular": singular}
        place = {"storage": storage, "device": device, "lane": lane, "threads": threads}
        return _solve_with_gradients(a, b, return_info, progress, {**method, **place})
    framework, like = leading(a, b)
    with visiting(lane, device, a, b) as visit, framework.scope(like):
        options = solve_options(factor, refine, accuracy, singular, return_info)
        sparse = is_sparse(a, storage)
        matrix, form = sparse_matrix(a) if sparse else engine_matrix(framework, framework.adopt(a, like))
        with requesting("solving", framework.place(like, visit.device), threads, progress) as request:

            def engine(b: Any, x: Any) -> list[dict[str, Any]]:
                if sparse:
                    return _native.solve_sparse(matrix, b, x, request, options, storage)
                return _native.solve(framework.export(matrix), b, x, request, options)

            x, infos = System(framework, like, form).solve(framework.adopt(b, like), engine)
        visit.outputs.append(x)
    x = in_class_of(b, x)
    return (x, describe(infos, stacked=len(form.shape) > 2)) if return_info else x


def _solve_with_gradients(
    a: Array, b: Array, return_info: bool, progress: Progress, options: dict[str, Any]
) -> Any:
    from headroom._linear.autograd import solve_with_gradients

    shape = tuple(np.shape(a))
    on_gpu = any(getattr(x, "is_cuda", False) for x in (a, b))
    largest = _LARGEST_SMALL_ORDER_ON_GPU if on_gpu else _LARGEST_SMALL_ORDER
    if return_info or len(shape) < 3 or shape[-1] > largest:
        if getattr(b, "is_cuda", False) and options["device"] == "auto":
            options["device"] = f"gpu:{b.device.index}"
        factors = factorize(
            a, copy=not hasattr(a, "requires_grad"), estimate_error=return_info, progress=progress, **options
        )
        x, info = factors.solve(b, return_info=True, progress=False)
        return (x, info) if return_info else x
    matrix = a if hasattr(a, "requires_grad") else np.array(a)

    def solver(b: Array, transposed: bool, conjugated: bool) -> Array:
        return solve(
            matrix.conj() if conjugated else matrix, b, transposed=transposed, progress=False, **options
        )

    return solve_with_gradients(a, shape, b, solver, True, False, False)
