import functools
from copy import copy as shallow_copy
from typing import Any, Literal, overload

import numpy as np

from headroom import _native
from headroom._arrays.frameworks import Array, framework_of, leading
from headroom._arrays.tracers import eagerly, is_differentiated
from headroom._errors import InputError
from headroom._lanes import Lane, current_lane, visiting
from headroom._linear.determinant import LogDeterminant, as_arrays
from headroom._linear.info import SolveInfo, describe
from headroom._linear.options import Accuracy, Factor, Refine, Singular, solve_options
from headroom._linear.sparse import Storage, is_sparse, sparse_matrix
from headroom._linear.system import Form, System, common_type, densified, engine_matrix, in_class_of
from headroom._request import Place, Progress, requesting


class Factorization:
    """The factors of a matrix or a stack, from `factorize`. Calls from several threads take turns.

    Factors made in a lane keep it alive and solve in it, except inside the block of another lane.
    """

    def __init__(
        self,
        factors: _native.Factors,
        matrix: Array,
        form: Form,
        lane: Lane | None,
        options: dict[str, Any],
        source: Array,
    ) -> None:
        self._options = options
        self._source = source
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
            self._source = None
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
        b = densified(b)
        if is_differentiated(self._source, b):
            from headroom._linear.autograd import solve_with_gradients

            # A copy, since `refactorize` may replace the factors before the backward pass.
            kept = shallow_copy(self)
            infos: list[Any] = []

            def solver(b: Array, transposed: bool, conjugated: bool) -> Array:
                x, info = kept.solve(
                    b,
                    return_info=True,
                    transposed=transposed,
                    conjugated=conjugated,
                    progress=False if infos else progress,
                )
                infos.append(info)
                return x

            reads_a = not self._options["copy"]
            x = solve_with_gradients(self._source, self.shape, b, solver, reads_a, transposed, conjugated)
            return (x, infos[0]) if return_info else x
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
        x = in_class_of(b, x)
        return (x, describe(infos, stacked=len(self.shape) > 2)) if return_info else x

    @eagerly
    def slogdet(self, *, progress: Progress = None) -> LogDeterminant:
        """As `headroom.slogdet(a)`. Under `factor="auto"`, later solves use its FP64 factors."""
        if is_differentiated(self._source):
            from headroom._linear.autograd import slogdet_with_gradients

            kept = shallow_copy(self)

            def solver(b: Array, transposed: bool, conjugated: bool) -> Array:
                return kept.solve(b, transposed=transposed, conjugated=conjugated, progress=False)

            find = functools.partial(kept.slogdet, progress=progress)
            return slogdet_with_gradients(
                self._source, find, kept._quick_inverse, solver, not self._options["copy"]
            )
        framework, device = framework_of(self._matrix), self._factors.device()
        lane = self._lane if current_lane(device) is None else None
        with visiting(lane, device, self._matrix), framework.scope(self._matrix):
            place = framework.place(self._matrix, device)
            self._factors.hold_stream(place.stream, place.owner)
            with requesting("factoring", place, 0, progress) as request:
                return as_arrays(self._factors.slogdet(request), self._form, framework, self._matrix)

    def _quick_inverse(self) -> Array | None:
        """None where it takes a solve with the identity."""
        if self._matrix is None:
            return None
        framework, device = framework_of(self._matrix), self._factors.device()
        lane = self._lane if current_lane(device) is None else None
        with visiting(lane, device, self._matrix) as visit, framework.scope(self._matrix):
            place = framework.place(self._matrix, device)
            self._factors.hold_stream(place.stream, place.owner)
            # The library's columns are contiguous.
            x = framework.allocate(self.shape, common_type(self._form), self._matrix).mT
            with requesting("solving", place, 0, False) as request:
                visit.outputs.append(x)
                return x if self._factors.invert(framework.export(x), request) else None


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
    # The copy joins the graph now, so a later change of `a` in place does not reach the gradient.
    source = (a.clone() if copy else a) if is_differentiated(a) else None
    a = a if source is None else source.detach()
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
                if copy and matrix is given and source is None:
                    matrix = framework.copy(matrix)
                factors = _native.Factors(framework.export(matrix), request, options)
        factors.hold_stream(place.stream, place.owner)
        chosen = {"factor": factor, "refine": refine, "accuracy": accuracy, "singular": singular}
        kept = {"copy": copy, "estimate_error": estimate_error, "storage": storage, "device": device}
        lane = current_lane(factors.device())
        return Factorization(factors, matrix, form, lane, {**chosen, **kept, "threads": threads}, source)
