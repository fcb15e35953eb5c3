"""NumPy's rules for the shapes and types of a linear system, over an engine for stacks of floating types."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from headroom._arrays.frameworks import Array, Framework, refuse_capture
from headroom._errors import InputError, NotSquareError

_Result = TypeVar("_Result")

_SINGLE = ("float32", "complex64")
_DOUBLE = ("float64", "complex128", "int", "uint", "bool", "longlong", "ulonglong")
_WAITS = "nothing can be solved, since a solve waits to check its answer"


@dataclass(frozen=True)
class Form:
    """The shape and type of an operand, as the caller gave it."""

    shape: tuple[int, ...]
    is_complex: bool
    is_single: bool

    @staticmethod
    def of(framework: Framework, array: Array, name: str) -> "Form":
        type_name = framework.type_name(array)
        if not type_name.startswith(_SINGLE + _DOUBLE):
            if array.shape == ():
                raise TypeError(f"{name} must be an array of numbers, not {array.item()!r}")
            raise TypeError(f"{name} has type {array.dtype}: convert it to float32 or float64")
        return Form(tuple(array.shape), type_name.startswith("complex"), type_name in _SINGLE)


def engine_matrix(framework: Framework, a: Array) -> tuple[Array, Form]:
    refuse_capture(a, _WAITS)
    form = Form.of(framework, a, "a")
    if len(form.shape) < 2 or form.shape[-1] != form.shape[-2]:
        advice = ": lstsq takes any shape" if len(form.shape) > 1 else ""
        raise NotSquareError(f"a must be square in its last two axes, but has shape {form.shape}{advice}")
    return framework.cast(a, common_type(form)), form


def _stack_of(matrix: tuple[int, ...], sides: tuple[int, ...]) -> tuple[int, ...]:
    mismatch = f"a has shape {matrix}, which does not fit b's {sides}"
    if sides[-2:][:1] != matrix[-2:-1]:
        raise InputError(f"{mismatch}: b must be (n,), (..., n, k), or a vector for each matrix")
    if len(sides) <= 2:
        return matrix[:-2]
    try:
        return np.broadcast_shapes(matrix[:-2], sides[:-2])
    except ValueError:
        raise InputError(f"{mismatch}: the leading axes do not broadcast") from None


def stack_shape(matrix: Form, sides: Form) -> tuple[int, ...]:
    return _stack_of(matrix.shape, sides.shape)


def is_stack_of_vectors(matrix: tuple[int, ...], sides: tuple[int, ...]) -> bool:
    """PyTorch's reading of these shapes, which counts only where NumPy has none."""
    if len(sides) < 2 or sides != matrix[:-1]:
        return False
    try:
        _stack_of(matrix, sides)
    except InputError:
        return True
    return False


def densified(b: Array) -> Array:
    """A solution is dense, so a sparse right-hand side saves nothing."""
    return b.toarray() if hasattr(b, "toarray") else b


def in_class_of(b: Array, x: Array) -> Array:
    """NumPy answers in the subclass of b, such as `numpy.matrix`."""
    is_subclass = type(b) is not np.ndarray and isinstance(b, np.ndarray) and type(x) is np.ndarray
    return b.__array_wrap__(x) if is_subclass else x


def common_type(*forms: Form) -> str:
    single = all(form.is_single for form in forms)
    if any(form.is_complex for form in forms):
        return "complex64" if single else "complex128"
    return "float32" if single else "float64"


@dataclass(frozen=True)
class System:
    """A matrix's form, and the engine's way to right-hand sides and back."""

    framework: Framework
    like: Array
    matrix: Form

    def solve(self, b: Array, engine: Callable[[Any, Any], _Result]) -> tuple[Array, _Result]:
        """Calls `engine(b, x)` on stacks, and gives x the shape and type that NumPy would."""
        refuse_capture(b, _WAITS)
        sides = Form.of(self.framework, b, "b")
        are_vectors = is_stack_of_vectors(self.matrix.shape, sides.shape)
        stack = sides.shape[:-1] if are_vectors else stack_shape(self.matrix, sides)
        is_vector = are_vectors or len(sides.shape) == 1
        b = self.framework.cast(b, type_name := common_type(self.matrix, sides))
        x, result = self._solve_columns(b[..., None] if is_vector else b, type_name, stack, engine)
        return x[..., 0] if is_vector else x, result

    def _solve_columns(
        self, b: Array, type_name: str, stack: tuple[int, ...], engine: Callable[[Any, Any], _Result]
    ) -> tuple[Array, _Result]:
        xp = self.framework.xp
        rows, columns = b.shape[-2:]
        if stack and len(self.matrix.shape) == 2:
            # One matrix for a whole stack: its right-hand sides become columns, and it is factored once.
            side_by_side = xp.reshape(xp.moveaxis(b, -2, 0), (rows, math.prod(stack) * columns))
            x, result = self._solve_columns(side_by_side, type_name, (), engine)
            return xp.moveaxis(xp.reshape(x, (rows, *stack, columns)), 0, -2), result
        x = self.framework.allocate((*stack, rows, columns), type_name, self.like)
        result = engine(self.framework.export(b), self.framework.export(x))
        return self.framework.written(x), result
