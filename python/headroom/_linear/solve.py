from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args, overload

import numpy as np

from headroom import _native
from headroom._arrays.frameworks import Array, framework_of, leading
from headroom._arrays.tracers import eagerly
from headroom._errors import InputError
from headroom._lanes import Lane, current_lane, visiting
from headroom._linear.info import SolveInfo, describe
from headroom._linear.sparse import Storage, is_sparse, sparse_matrix
from headroom._linear.system import Form, System, engine_matrix
from headroom._request import Place, Progress, requesting

if TYPE_CHECKING:
    from typing_extensions import Unpack

Factor = Literal["auto", "fp8", "fp16", "bf16", "tf32", "fp16x3", "fp32", "fp64"]
Refine = Literal["auto", "ir", "gmres"]
Accuracy = Literal["standard", "full", "backward"]
Singular = Literal["refuse", "allow"]


class _Options(TypedDict, total=False):
    factor: Factor
    refine: Refine
    accuracy: Accuracy
    singular: Singular
    storage: Storage
    device: str
    lane: Lane | None
    threads: int
    progress: Progress


def solve_options(
    factor: str, refine: str, accuracy: str, singular: str, estimate_error: bool = False
) -> _native.SolveOptions:
    for name, value, choices in (
        ("factor", factor, Factor),
        ("refine", refine, Refine),
        ("accuracy", accuracy, Accuracy),
        ("singular", singular, Singular),
    ):
        if not isinstance(value, str):
            raise InputError(f"{name} is one of {', '.join(map(repr, get_args(choices)))}, not {value!r}")
    return _native.SolveOptions.parse(factor, refine, accuracy, singular, bool(estimate_error))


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
    return (x, describe(infos, stacked=len(form.shape) > 2)) if return_info else x


class Factorization:
    """The factors of a matrix or a stack, from `factorize`. Calls from several threads take turns.

    Factors made in a lane keep it alive and solve in it, except inside the block of another lane.
    """

    def __init__(
        self, factors: _native.Factors, matrix: Array, form: Form, lane: Lane | None, options: dict[str, Any]
    ) -> None:
        self._options = options
        self._factors = factors
        self._matrix = matrix
        self._form = form
        self._lane = lane

    @property
    def shape(self) -> tuple[int, ...]:
        return self._form.shape

    @property
    def info(self) -> SolveInfo | Any:
        """What happened while factoring; for a stack, a list."""
        return describe(self._factors.infos(), stacked=len(self.shape) > 2)

    @eagerly
    def refactorize(self, a: Array, *, progress: Progress = None) -> "Factorization":
        """Factor another matrix of this shape in its place, with the same options. Returns this object.

        A sparse matrix reuses the ordering, unless it has entries in new places. After an error the old
        factors remain. No other thread may use them meanwhile.
        """
        if (shape := tuple(np.shape(a))) != self.shape:
            raise InputError(f"a has shape {shape}, but the factors have {self.shape}")
        if self._matrix is None and is_sparse(a, self._options["storage"]):
            sparse, form = sparse_matrix(a)
            with requesting("factoring", Place.for_host_input("cpu"), 0, progress) as request:
                self._factors, self._form = _native.Factors(self._factors, sparse, request), form
        else:
            vars(self).update(vars(factorize(a, lane=self._lane, progress=progress, **self._options)))
        return self

    @overload
    def solve(
        self,
        b: Array,
        *,
        return_info: Literal[False] = ...,
        transposed: bool = ...,
        conjugated: bool = ...,
        progress: Progress = ...,
    ) -> Array: ...
    @overload
    def solve(
        self,
        b: Array,
        *,
        return_info: Literal[True],
        transposed: bool = ...,
        conjugated: bool = ...,
        progress: Progress = ...,
    ) -> tuple[Array, SolveInfo | Any]: ...
    @eagerly
    def solve(
        self,
        b: Array,
        *,
        return_info: bool = False,
        transposed: bool = False,
        conjugated: bool = False,
        progress: Progress = None,
    ) -> Any:
        """As `headroom.solve(a, b)`. `transposed` and `conjugated` apply to `a`: both give its adjoint."""
        framework, like = leading(self._matrix, b)
        device = self._factors.device()
        lane = self._lane if current_lane(device) is None else None
        with visiting(lane, device, self._matrix, b) as visit, framework.scope(like):
            place = framework.place(like, device)
            self._factors.hold_stream(place.stream, place.owner)
            with requesting("solving", place, 0, progress) as request:
                x, infos = System(framework, like, self._form).solve(
                    framework.adopt(b, like),
                    lambda b, x: self._factors.solve(
                        b, x, request, bool(transposed), bool(conjugated), bool(return_info)
                    ),
                )
            visit.outputs.append(x)
        return (x, describe(infos, stacked=len(self.shape) > 2)) if return_info else x


@eagerly
def factorize(
    a: Array,
    *,
    copy: bool = True,
    estimate_error: bool = False,
    factor: Factor = "auto",
    refine: Refine = "auto",
    accuracy: Accuracy = "standard",
    singular: Singular = "refuse",
    storage: Storage = "auto",
    device: str = "auto",
    lane: Lane | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> Factorization:
    """Factor `a` once, for many solves. The other arguments and the errors are those of `solve`.

    Args:
        copy: Every solve reads the matrix again. False saves the copy, and `a` must then stay unchanged.
            A sparse matrix is always copied.
        estimate_error: Fill in `condition_estimate` and `forward_error_bound`, here and in every solve.
    """
    framework = framework_of(a)
    with visiting(lane, device, a) as visit, framework.scope(a):
        options = solve_options(factor, refine, accuracy, singular, estimate_error)
        place = framework.place(a, visit.device)
        with requesting("factoring", place, threads, progress) as request:
            if is_sparse(a, storage):
                sparse, form = sparse_matrix(a)
                matrix, factors = None, _native.Factors(sparse, request, options, storage)
            else:
                given = framework.adopt(a, a)
                matrix, form = engine_matrix(framework, given)
                if copy and matrix is given:
                    matrix = framework.copy(matrix)
                factors = _native.Factors(framework.export(matrix), request, options)
        factors.hold_stream(place.stream, place.owner)
        chosen = {"factor": factor, "refine": refine, "accuracy": accuracy, "singular": singular}
        kept = {"copy": copy, "estimate_error": estimate_error, "storage": storage, "device": device}
        lane = current_lane(factors.device())
        return Factorization(factors, matrix, form, lane, {**chosen, **kept, "threads": threads})
