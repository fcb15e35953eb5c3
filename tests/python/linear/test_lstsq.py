"""Least squares against LAPACK, on problems whose answers are known in extended precision."""

import functools
import json

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import headroom
from support import assert_close, run_python


@pytest.fixture
def lstsq(device):
    return functools.partial(headroom.lstsq, device=device)


def normal(rng, shape, dtype="float64"):
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def conditioned(rng, m, n, condition):
    u, v = (np.linalg.qr(normal(rng, shape))[0] for shape in ((m, n), (n, n)))
    return u * np.geomspace(1, 1 / condition, n) @ v, u


def exact_fit(a, b):
    """By Householder's reflections in extended precision."""
    both, n = np.column_stack([a, b]).astype(np.longdouble), a.shape[1]
    for j in range(n):
        v = both[j:, j].copy()
        v[0] += np.copysign(np.sqrt(v @ v), v[0])
        both[j:] -= np.outer(v, 2 * (v @ both[j:]) / (v @ v))
    x = np.zeros(n, np.longdouble)
    for j in reversed(range(n)):
        x[j] = (both[j, n] - both[j, :n] @ x) / both[j, j]
    return x


@pytest.mark.parametrize("heavy_rows", [0, 5])
@pytest.mark.parametrize("residual", [1e-12, 1e-6, 1])
@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6, 1e8, 1e10, 1e12])
def test_forward_errors_are_near_lapacks(condition, residual, heavy_rows, lstsq):
    rng, ours, lapacks = np.random.default_rng(1), [], []
    for _ in range(9):
        a, u = conditioned(rng, 400, 20, condition)
        if heavy_rows:  # They alone see the weakest directions.
            a = normal(rng, (400, 20)) / 20
            a[heavy_rows:, :heavy_rows] *= 1e-8
            a = a * np.geomspace(1 / condition, 1, 20) @ np.linalg.qr(normal(rng, (20, 20)))[0]
            a = rng.permutation(a)
            u = np.linalg.qr(a)[0]
        noise = normal(rng, 400)
        noise -= u @ (u.T @ noise)
        b = a @ normal(rng, 20) + residual * noise / np.linalg.norm(noise)
        exact = exact_fit(a, b)
        x, info = lstsq(a, b, return_info=True)
        beyond = (
            {"qr"}
            if info.device == "cpu"
            else {"shifted gram"}
            if condition == 1e10
            else {"shifted gram", "qr"}
        )
        assert info.method in (
            {"fp64 gram"} if condition <= 1e4 else beyond if condition >= 1e10 else {"fp64 gram", *beyond}
        )
        ours.append(abs(x - exact).max())
        lapacks.append(abs(scipy.linalg.lstsq(a, b, cond=0, lapack_driver="gelsy")[0] - exact).max())
    # Both errors are random, with long tails.
    assert np.median(ours) <= 10 * np.median(lapacks)


@pytest.mark.parametrize("ridge", [0, 0.3])
@pytest.mark.parametrize("types", [("f8", "f8"), ("c16", "c16"), ("f4", "f4"), ("f4", "c16"), ("c8", "f8")])
@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(300, 20, 2), (20, 300, 2), (90, 70, 9), (70, 90, 9), (9, 9, 1), (7, 1, 1), (1, 7, 1), (1, 1, 3)],
)
def test_every_shape_type_and_layout(m, n, k, types, ridge, lstsq):
    rng = np.random.default_rng(m + n)
    a, b = normal(rng, (m, n), types[0]), normal(rng, (m, k), types[1])
    padded = np.vstack([a, ridge**0.5 * np.eye(n)]), np.vstack([b, np.zeros((n, k))])
    expected = np.linalg.lstsq(*padded, rcond=1e-10)[0]
    for matrix in a, np.asfortranarray(a), np.repeat(a, 2, 1)[:, ::2], a[::-1].copy()[::-1]:
        x = lstsq(matrix, b, ridge=ridge)
        assert x.dtype == np.result_type(a, b)
        assert_close(x, expected.astype(x.dtype), 1e-6 if x.dtype == "f4" else 1e-12)


@pytest.mark.parametrize("condition", [1e3, 1e6, 1e11])
def test_a_wide_matrix_gets_the_shortest_solution(condition, lstsq):
    rng = np.random.default_rng(2)
    tall, u = conditioned(rng, 200, 15, condition)
    shortest = u @ normal(rng, 15)
    assert_close(lstsq(tall.T, tall.T @ shortest), shortest, 1e-14 * condition)


def test_scales_of_columns_and_right_hand_sides_change_nothing(lstsq):
    rng = np.random.default_rng(3)
    a, b = normal(rng, (100, 16)), normal(rng, (100, 3))
    columns, sides = 2.0 ** rng.integers(-400, 400, 16), np.array([2.0**-500, 0, 2.0**500])
    x = lstsq(a * columns, b * sides)
    assert np.array_equal(x, lstsq(a, b * (sides > 0)) / columns[:, None] * sides)
    with pytest.raises(headroom.NoAnswerError, match="too large"):
        lstsq(a * 1e-200, b * 1e200)


@pytest.mark.parametrize("m", [30, 3000, 300_000])
def test_the_dummy_variable_trap_is_named_or_truncated(m, lstsq):
    rng = np.random.default_rng(4)
    a = np.column_stack([np.ones(m), np.eye(4)[np.arange(m) % 4], normal(rng, m)])
    b = normal(rng, m)
    with pytest.raises(headroom.SingularError, match=r"rank 5 .* 6 columns"):
        lstsq(a, b)
    with pytest.raises(headroom.SingularError, match=r"rank 5 .* 6 rows"):
        lstsq(a.T, b[:6])
    # NumPy's own error comes near the tolerance, so the long sums are taken in extended precision.
    wide = a.T.astype(np.longdouble)
    inverse = np.linalg.pinv((wide @ a).astype(float), 1e-9)
    fit = inverse @ (wide @ b).astype(float)
    for matrix, sides, exact in (
        (a, b, fit),
        (a.T, b[:6], a @ inverse @ b[:6]),
        (a * (1 + 2j), b, fit / (1 + 2j)),
    ):
        x, info = lstsq(matrix, sides, rcond=1e-9, return_info=True)
        assert (info.rank, info.method) == (5, "svd")
        assert_close(x, exact, 1e-10)
    assert_close(lstsq(a, b, ridge=1.0), np.linalg.solve(a.T @ a + np.eye(6), a.T @ b), 1e-9)


def test_stacks_empty_arrays_and_sparse_right_hand_sides(lstsq):
    rng = np.random.default_rng(5)
    a, b = normal(rng, (2, 3, 8, 4)), normal(rng, (2, 3, 8))
    x, infos = lstsq(a, b, return_info=True)
    assert_close(x, (np.linalg.pinv(a) @ b[..., None])[..., 0])
    assert len(infos) == 6
    assert_close(lstsq(a[0, 0], scipy.sparse.eye_array(8)), np.linalg.pinv(a[0, 0]))
    for m, n, k in (0, 3, 2), (3, 0, 2), (3, 2, 0):
        assert np.array_equal(lstsq(np.eye(m, n), np.ones((m, k))), np.zeros((n, k)))
    assert not lstsq(np.zeros((5, 2)), np.ones(5), rcond=0.0).any()
    a[1, 2, :, 0] = 0
    with pytest.raises(headroom.SingularError, match=r"system \[1, 2\]: .* rank 3"):
        lstsq(a, b)


@pytest.mark.parametrize(
    ("a", "b", "options", "cause"),
    [
        ([[1, 0], [0, np.nan], [1, 1]], [1, 2, 3], {}, "matrix holds a NaN in row 2, column 2"),
        ([[1], [2]], [1, np.inf], {}, "right-hand side holds an infinity in row 2"),
        ([[1], [2]], [1, 2, 3], {}, "does not fit"),
        ([1, 2], [1, 2], {}, "two axes"),
        ([[1], [2]], [1, 2], {"ridge": -1}, "ridge"),
        ([[1], [2]], [1, 2], {"rcond": np.nan}, "rcond"),
        ([[1], [2]], [1, 2], {"rcond": 0.1, "ridge": 1}, "not both"),
        ([[1], [2]], [1, 2], {"ridge": [1, 2]}, "single numbers"),
    ],
)
def test_bad_input_is_named(a, b, options, cause, lstsq):
    with pytest.raises(headroom.InputError, match=cause):
        lstsq(a, b, **options)


@pytest.mark.parametrize("columns", [1, 40])
@pytest.mark.parametrize("shape", [(3, 2), (2, 3), (3, 3)])
def test_a_ridge_that_dwarfs_the_matrix_leaves_x_its_digits(shape, columns, lstsq):
    rng = np.random.default_rng(6)
    a, b = 1e-20 * normal(rng, shape), normal(rng, (shape[0], columns))
    assert_close(lstsq(a, b, ridge=1), a.T @ b)


@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
def test_arrays_on_a_gpu_are_fitted_there(library, gpu):
    xp, rng = pytest.importorskip(library), np.random.default_rng(7)
    a, b = normal(rng, (2, 3000, 300), "f4"), normal(rng, (3000, 12), "f4")
    there = functools.partial(xp.asarray, device="cuda") if library == "torch" else xp.asarray
    x, infos = headroom.lstsq(there(a), there(b), return_info=True)
    assert (type(x), infos[1].device) == (type(there(b)), "gpu:0")
    assert_close(np.array(x.tolist(), "f4"), (np.linalg.pinv(a.astype("f8")) @ b).astype("f4"), 1e-6)


def test_a_frame_with_dummies():
    pd = pytest.importorskip("pandas")
    frame = pd.get_dummies(pd.DataFrame({"size": [1.5, 2, 4, 3], "town": list("abab")}))
    assert_close(headroom.lstsq(frame, pd.Series([4, 4, 9, 6], dtype="Float64")) + 1, np.array([3.0, 2, 1]))


def test_solve_points_to_it():
    with pytest.raises(np.linalg.LinAlgError, match="lstsq"):
        headroom.solve(np.ones((3, 2)), np.ones(3))


def test_the_command(tmp_path):
    a, b, x = (tmp_path / name for name in ("a.csv", "b.csv", "x.npy"))
    a.write_text("1,0\n1,1\n1,2\n")
    b.write_text("6\n0\n0\n")
    result = json.loads(run_python("-m", "headroom", "lstsq", a, b, "-o", x, "--json").stdout)
    assert (result["rows"], result["rank"], result["check"]["passed"]) == (3, 2, True)
    assert_close(np.load(x).ravel(), np.array([5.0, -3.0]))
