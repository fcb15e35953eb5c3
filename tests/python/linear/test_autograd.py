"""Gradients against finite differences and PyTorch's own."""

import numpy as np
import pytest
import scipy.sparse

import headroom

torch = pytest.importorskip("torch")

from torch.autograd import gradcheck, gradgradcheck  # noqa: E402

TYPES = [("float64", "float64"), ("complex128", "complex128"), ("float64", "complex128")]


def operands(shapes, types, device="cpu"):
    torch.manual_seed(1)
    a, b = (
        torch.randn(s, dtype=getattr(torch, t), device=device) for s, t in zip(shapes, types, strict=True)
    )
    return (a + 3 * torch.eye(*a.shape[-2:], device=device)).requires_grad_(), b.requires_grad_()


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize(
    "shapes",
    [((3, 3), (3,)), ((3, 3), (2, 3, 2)), ((2, 3, 3), (2, 3)), ((2, 1, 3, 3), (2, 3, 1)), ((2, 3, 3), (3,))],
)
def test_solve(shapes, types, torch_device):
    inputs = operands(shapes, types, torch_device)
    assert gradcheck(headroom.solve, inputs, fast_mode=True)
    assert gradgradcheck(headroom.solve, inputs, fast_mode=True)


@pytest.mark.parametrize(("transposed", "conjugated"), list(np.ndindex(2, 2)))
def test_kept_factors(transposed, conjugated):
    def both(a, b):
        factors = headroom.factorize(a)
        return factors.solve(b, transposed=transposed, conjugated=conjugated), *factors.slogdet()

    assert gradcheck(both, operands([(2, 3, 3), (3, 2)], TYPES[1]), fast_mode=True)


@pytest.mark.parametrize("assume_a", ["pos", "sym", "lower triangular"])
def test_only_the_part_that_is_read_has_a_gradient(assume_a):
    def solve(a, b):
        return headroom.solve(a, b, assume_a=assume_a, transposed=True)

    assert gradcheck(solve, operands([(3, 3), (3,)], TYPES[1]), fast_mode=True)


def test_slogdet(torch_device):
    a, _ = operands([(2, 4, 4), (1,)], TYPES[0], torch_device)
    assert gradcheck(lambda a: headroom.slogdet(a)[1], [a], fast_mode=True)
    assert gradgradcheck(lambda a: headroom.slogdet(a)[1], [a], fast_mode=True)


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
@pytest.mark.parametrize("kind", ["general", "covariance", "scaled"])
def test_a_determinants_gradient_is_pytorchs(kind, dtype, torch_device):
    a = operands([(1100, 1100), (1,)], (dtype, dtype), torch_device)[0].detach()
    scales = 2.0 ** torch.randint(-20, 20, (2, 1100), device=torch_device)
    a = {
        "general": a,
        "covariance": a @ a.mH + 10 * torch.eye(1100).to(a),
        "scaled": scales[0, :, None] * a * scales[1],
    }[kind]
    factors = headroom.factorize(a.requires_grad_(), factor="fp64")
    assert factors._quick_inverse() is not None
    (ours,) = torch.autograd.grad(factors.slogdet().logabsdet, a)
    weights = (scales[0, :, None] * scales[1]).double() if kind == "scaled" else 1
    expected = torch.linalg.inv(
        a.detach() / weights if kind == "scaled" else a.detach().to(torch.complex128)
    ).mH
    assert (ours * weights - expected).abs().max() <= max(
        1e-10, torch.finfo(a.dtype).eps
    ) * expected.abs().max()


@pytest.mark.parametrize("ridge", [0.0, 0.5])
@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("shapes", [((9, 3), (9,)), ((3, 9), (3,)), ((2, 5, 4), (5, 2)), ((4, 5), (2, 4, 2))])
def test_lstsq(shapes, types, ridge, torch_device):
    inputs = operands(shapes, types, torch_device)
    for check in gradcheck, gradgradcheck:
        assert check(lambda a, b: headroom.lstsq(a, b, ridge=ridge), inputs, fast_mode=True)


def test_an_ill_conditioned_fit_has_pytorchs_gradient():
    a, b = operands([(200, 8), (200, 1)], TYPES[0])
    mixed = a @ (torch.logspace(0, -5, 8).double()[:, None] * torch.linalg.qr(a.detach()[:8])[0])
    x, info = headroom.lstsq(mixed, b, return_info=True)
    assert info.method == "fp64 gram"
    theirs = torch.linalg.lstsq(mixed, b, driver="gelsd").solution
    ours, expected = (torch.autograd.grad(each.sum(), b)[0] for each in (x, theirs))
    assert (ours - expected).norm() <= 1e-9 * expected.norm()


def test_a_matrix_that_is_no_tensor_and_fp32():
    a, b = operands([(4, 4), (4,)], ("float32", "float32"))
    expected = torch.autograd.grad(torch.linalg.solve(a, b).sum(), b)[0]
    for matrix in a, a.detach().numpy(), scipy.sparse.csr_array(a.detach().numpy()):
        torch.testing.assert_close(torch.autograd.grad(headroom.solve(matrix, b).sum(), b)[0], expected)


def test_a_matrix_that_changed_is_refused_unless_it_was_copied():
    a, b = operands([(4, 4), (4,)], TYPES[0])
    matrix, expected = a * 1, torch.autograd.grad(torch.linalg.solve(a, b).sum(), b)[0]
    factors = headroom.factorize(matrix)
    outputs, kept = [headroom.solve(matrix, b), headroom.lstsq(matrix, b)], factors.solve(b)
    factors.refactorize(matrix.detach().mul_(2))
    for x in outputs:
        with pytest.raises(RuntimeError, match="inplace"):
            x.sum().backward()
    torch.testing.assert_close(torch.autograd.grad(kept.sum(), b)[0], expected)


def test_a_buffer_may_be_reused_once_it_is_factored():
    a, b = operands([(4, 4), (4,)], TYPES[0])
    buffer = a * 1
    factors = headroom.factorize(buffer)
    buffer.mul_(2)
    ours, theirs = (
        factors.solve(b).sum() + factors.slogdet()[1],
        torch.linalg.solve(a, b).sum() + a.slogdet()[1],
    )
    torch.testing.assert_close(*(torch.autograd.grad(loss, a) for loss in (ours, theirs)))


def test_a_truncated_fit_has_none():
    x = headroom.lstsq(torch.ones(4, 2, requires_grad=True), torch.ones(4), rcond=1e-5)
    with pytest.raises(headroom.InputError, match="no gradient"):
        x.sum().backward()


def test_under_compile():
    def loss(a, b):
        return (headroom.solve(a * 2, b) * headroom.lstsq(a, b)).sum() + headroom.slogdet(a.exp())[1]

    inputs = operands([(4, 4), (4,)], TYPES[0])
    compiled = torch.compile(loss, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(f(*inputs), inputs) for f in (compiled, loss)))
