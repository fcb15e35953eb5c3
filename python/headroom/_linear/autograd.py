"""PyTorch's gradients of solves, determinants and fits. They reuse the forward pass's factors."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from headroom import _native
from headroom._linear.determinant import LogDeterminant
from headroom._linear.system import densified, is_stack_of_vectors

Inverter = Callable[[], Tensor | None]


class Solver(Protocol):
    """Solves with a matrix or one of its three companions, outside autograd."""

    def __call__(self, b: Any, transposed: bool, conjugated: bool) -> Any: ...


def _as_tensors(*values: Any) -> list[Tensor]:
    like = next(x for x in values if isinstance(x, Tensor))
    return [x if isinstance(x, Tensor) else torch.as_tensor(np.array(x), device=like.device) for x in values]


def _gradient_for(given: Tensor, gradient: Tensor) -> Tensor:
    gradient = gradient.sum_to_size(given.shape)
    return (gradient if given.is_complex() else gradient.real).to(given)


def _outer(left: Tensor, right: Tensor, a: Tensor) -> Tensor:
    """left @ right.mH. For one matrix the stack is summed inside the product, which saves its memory."""
    return left @ right.mH if a.ndim > 2 else torch.einsum("...ik,...jk->ij", left, right.conj())


class _Solve(torch.autograd.Function):
    """`a` is None for a matrix that is no tensor. `reads_a` says that the solver has no copy of it."""

    @staticmethod
    def forward(ctx: Any, a: Tensor | None, b: Tensor, call: tuple[Solver, bool, bool, bool]) -> Tensor:
        solver, reads_a, transposed, conjugated = ctx.call = call
        x: Tensor = solver(b, transposed, conjugated)
        ctx.a, ctx.b = a, b.new_empty(()).expand(b.shape)
        # Saving `a` makes PyTorch refuse the backward pass if it has changed.
        ctx.save_for_backward(x, a if reads_a else None)
        return x

    @staticmethod
    def backward(ctx: Any, d_x: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        x, a, (solver, reads_a, transposed, conjugated) = ctx.saved_tensors[0], ctx.a, ctx.call
        d_b = _Solve.apply(a, d_x, (solver, reads_a, not transposed, not conjugated))
        d_a = None
        if ctx.needs_input_grad[0]:
            d_a = -_outer(d_b, x, a)
            d_a = d_a.mT if transposed else d_a
            d_a = _gradient_for(a, d_a.conj() if conjugated else d_a)
        return d_a, _gradient_for(ctx.b, d_b) if ctx.needs_input_grad[1] else None, None


def solve_with_gradients(
    a: Any, shape: tuple[int, ...], b: Any, solver: Solver, reads_a: bool, transposed: bool, conjugated: bool
) -> Tensor:
    a = a if isinstance(a, Tensor) else None
    b = _as_tensors(densified(b), a)[0] if a is not None else b
    is_vector = b.ndim == 1 or is_stack_of_vectors(shape, tuple(b.shape))
    x: Tensor = _Solve.apply(a, b[..., None] if is_vector else b, (solver, reads_a, transposed, conjugated))
    return x[..., 0] if is_vector else x


class _Slogdet(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        a: Tensor,
        find: Callable[[], LogDeterminant],
        invert: Inverter,
        solver: Solver,
        reads_a: bool,
    ) -> Any:
        sign, log = (x.clone() for x in find())
        ctx.a, ctx.invert, ctx.call = a, invert, (solver, reads_a, True, True)
        ctx.save_for_backward(sign, a if reads_a else None)
        if not a.is_complex():
            ctx.mark_non_differentiable(sign)
        return sign, log

    @staticmethod
    def backward(ctx: Any, d_sign: Tensor, d_log: Tensor) -> tuple[Tensor | None, ...]:
        sign, a = ctx.saved_tensors[0], ctx.a
        # A second derivative needs the solve in its graph.
        if torch.is_grad_enabled() or (inverse := ctx.invert()) is None:
            identity = torch.eye(a.size(-1), dtype=a.dtype, device=a.device).expand(a.shape)
            adjoint = _Solve.apply(a, identity, ctx.call)
        else:
            adjoint = inverse.mH
        weight = d_log + 1j * (d_sign * sign.conj()).imag if a.is_complex() else d_log
        return weight[..., None, None] * adjoint, None, None, None, None


def slogdet_with_gradients(
    a: Tensor, find: Callable[[], LogDeterminant], invert: Inverter, solver: Solver, reads_a: bool
) -> LogDeterminant:
    return LogDeterminant._make(_Slogdet.apply(a, find, invert, solver, reads_a))


class _SolveNormal(torch.autograd.Function):
    """With A'A + ridge for a tall matrix, and AA' + ridge for a wide one."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, sides: Tensor, fits: _native.Fits) -> Tensor:
        # These are short, and on the host they need no order with the fit's stream.
        solved = torch.zeros(sides.shape, dtype=sides.dtype, device="cpu")
        fits.solve_normal(sides.contiguous().numpy(force=True), solved.numpy())
        solved = solved.to(sides.device)
        ctx.fits = fits
        ctx.save_for_backward(a, solved)
        return solved

    @staticmethod
    def backward(ctx: Any, d_solved: Tensor) -> tuple[Tensor | None, ...]:
        a, solved = ctx.saved_tensors
        d_sides = _SolveNormal.apply(a, d_solved, ctx.fits)
        left, right = torch.cat([d_sides, solved], -1), torch.cat([solved, d_sides], -1)
        left, right = (a @ left, right) if a.size(-2) >= a.size(-1) else (left, a.mH @ right)
        return _gradient_for(a, -_outer(left, right, a)), d_sides, None


class _Lstsq(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, a: Tensor, b: Tensor, fit_all: Callable[..., Any], made: list[_native.Fits]
    ) -> Tensor:
        fitted: tuple[Tensor, _native.Fits] = fit_all(a, b, keeps_factors=True)
        x, ctx.fits = fitted
        made.append(ctx.fits)
        ctx.save_for_backward(a, b, x)
        return x

    @staticmethod
    def backward(ctx: Any, d_x: Tensor) -> tuple[Tensor | None, ...]:
        given_a, given_b, x = ctx.saved_tensors
        wide_type = torch.promote_types(x.dtype, torch.float64)
        a, b, x, d_x = (each.to(wide_type) for each in (given_a, given_b, x, d_x))
        b = b.expand(*x.shape[:-2], -1, -1)
        if a.size(-2) >= a.size(-1):
            right = _SolveNormal.apply(a, d_x, ctx.fits)
            left, d_b = b - a @ x, a @ right
        else:
            left, d_b = _SolveNormal.apply(a, b, ctx.fits), _SolveNormal.apply(a, a @ d_x, ctx.fits)
            right = d_x - a.mH @ d_b
        d_a = None
        if ctx.needs_input_grad[0]:
            d_a = _gradient_for(given_a, _outer(torch.cat([left, -d_b], -1), torch.cat([right, x], -1), a))
        return d_a, _gradient_for(given_b, d_b) if ctx.needs_input_grad[1] else None, None, None


def fit_with_gradients(a: Any, b: Any, fit_all: Callable[..., Any]) -> tuple[Tensor, _native.Fits]:
    made: list[_native.Fits] = []
    return _Lstsq.apply(*_as_tensors(a, b), fit_all, made), made[0]
