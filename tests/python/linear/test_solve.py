import gc

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import headroom
from support import assert_close, random_system

SHAPES = [
    ((5, 5), (5,)),
    ((5, 5), (5, 3)),
    ((1, 1), (1,)),
    ((4, 5, 5), (5,)),
    ((4, 5, 5), (5, 2)),
    ((4, 5, 5), (4, 5, 2)),
    ((5, 5), (2, 3, 5, 2)),
    ((2, 1, 5, 5), (3, 5, 2)),
    ((3, 5, 5), (2, 1, 5, 1)),
    ((0, 0), (0,)),
    ((5, 5), (5, 0)),
    ((0, 5, 5), (0, 5, 2)),
    ((5, 5), (0, 5, 2)),
]

LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda x: x.astype(">f8"),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),
    "record field": lambda x: np.rec.fromarrays([x.astype("i4"), x])["f1"],
}


def numpy_solve(a, b):
    """NumPy 2's reading of a vector, in NumPy 1 too."""
    if b.ndim == 1:
        return numpy_solve(a, b[:, None])[..., 0]
    return np.linalg.solve(a, b.reshape((1,) * (a.ndim - b.ndim) + b.shape))


@pytest.mark.parametrize("factor", ["auto", "fp32", "fp64"])
def test_agrees_with_scipy(device, factor):
    rng = np.random.default_rng(1)
    a, b = rng.standard_normal((300, 300)), rng.standard_normal((300, 4))
    x, info = headroom.solve(a, b, device=device, factor=factor, return_info=True)
    assert_close(x, scipy.linalg.solve(a, b), 1e-10)
    assert info.device.startswith(device)
    assert info.attempts[-1].accepted
    assert factor in ("auto", info.factor)
    assert info.backward_error <= 1e-14
    assert 0.01 <= info.condition_estimate / np.linalg.cond(a, np.inf) <= 100
    assert 0 < info.forward_error_bound <= 1e-8


@pytest.mark.parametrize("shape", [(7, 4, 4), (2, 3, 3, 3), (1, 4, 4)])
def test_a_stack_of_vectors_is_taken_where_numpy_has_no_reading(shape, device):
    a, b = random_system(shape, shape[:-1], np.float64)
    expected = np.linalg.solve(a, b[..., None])[..., 0]
    assert_close(headroom.solve(a, b, device=device), expected)
    assert_close(headroom.factorize(a, device=device).solve(b), expected)
    a, b = random_system((3, 3, 3), (3, 3), np.float64)
    assert_close(headroom.solve(a, b, device=device), np.linalg.solve(a, b[None]))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(
    "assume_a",
    ["gen", "sym", "her", "pos", "diagonal", "tridiagonal", "upper triangular", "lower triangular"],
)
def test_scipys_keywords(assume_a, lower, dtype):
    a, b = random_system((6, 6), (6, 2), dtype)
    np.fill_diagonal(a, 20)
    unread = assume_a in ("sym", "her", "pos") and ((0, 5) if lower else (5, 0))
    if unread:
        a[unread] = np.nan
    options = {"assume_a": assume_a, "lower": lower, "check_finite": False}
    whole = {
        "diagonal": np.diag(np.diag(a)),
        "tridiagonal": np.triu(np.tril(a, 1), -1),
        "upper triangular": np.triu(a),
        "lower triangular": np.tril(a),
    }.get(assume_a, a)
    inverse = scipy.linalg.solve(whole, np.eye(6), **(options if unread else {}))
    assert_close(headroom.solve(a, scipy.sparse.csr_array(b), overwrite_a=True, **options), inverse @ b)
    assert_close(headroom.solve(a, b, transposed=True, **options), inverse.T @ b)


def test_the_answer_is_in_the_subclass_of_b():
    class Tagged(np.ndarray):
        pass

    assert type(headroom.solve(np.eye(2), np.ones(2).view(Tagged))) is Tagged


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_refactorize_replaces_the_factors_unless_it_fails(kind):
    ring = 4 * np.eye(600) + np.roll(np.eye(600), 1, 1)
    factors, b = headroom.factorize(kind(ring), estimate_error=True, device="cpu"), np.arange(600.0)
    assert factors.refactorize(kind(ring * (2 + 1j))) is factors
    assert ("reuses" in factors.info.storage_reason) == (kind is not np.asarray)
    assert factors.info.condition_estimate > 1
    with pytest.raises(headroom.SingularError):
        factors.refactorize(kind(ring - 5 * np.eye(600)))
    with pytest.raises(headroom.InputError, match=r"\(5, 5\), but the factors have \(600, 600\)"):
        factors.refactorize(kind(np.eye(5)))
    assert_close(factors.solve(b), np.linalg.solve(ring * (2 + 1j), b))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize(("shape_a", "shape_b"), SHAPES)
def test_shapes_are_numpys(shape_a, shape_b, dtype):
    a, b = random_system(shape_a, shape_b, dtype)
    assert_close(headroom.solve(a, b), numpy_solve(a, b))
    factors = headroom.factorize(a)
    assert_close(factors.solve(b), numpy_solve(a, b))
    assert_close(factors.solve(b, transposed=True), numpy_solve(np.swapaxes(a, -1, -2), b))
    assert_close(factors.solve(b, conjugated=True), numpy_solve(a.conj(), b))
    adjoint = np.swapaxes(a, -1, -2).conj()
    assert_close(factors.solve(b, transposed=True, conjugated=True), numpy_solve(adjoint, b))


@pytest.mark.parametrize("type_a", ["i4", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("type_b", ["?", "i8", "f4", "f8", "c8", "c16"])
def test_types_are_numpys(type_a, type_b):
    a, b = random_system((6, 6), (6,), type_a)[0], random_system((6, 6), (6, 2), type_b)[1]
    expected = np.linalg.solve(a, b)
    for x in headroom.solve(a, b), headroom.factorize(a).solve(b):
        assert_close(x, expected, 100 * np.finfo(expected.dtype).eps)


@pytest.mark.parametrize("dtype", ["f4", "c8", "c16"])
def test_other_types_agree_with_scipy_within_their_bound(device, dtype):
    rng = np.random.default_rng(2)
    a, b = (rng.standard_normal((300, 2 * k)).view("c16") for k in (300, 4))
    a, b = (array.real.astype(dtype) if dtype == "f4" else array.astype(dtype) for array in (a, b))
    exact = scipy.linalg.solve(a.astype("c16"), b.astype("c16"))
    for accuracy in "standard", "full":
        factor = "fp32" if device == "cpu" else "fp16x3"
        x, info = headroom.solve(a, b, device=device, factor=factor, accuracy=accuracy, return_info=True)
        assert x.dtype == dtype
        assert info.factor != "fp64"
        assert info.backward_error <= np.sqrt(300) * np.finfo(dtype).eps / 2
        assert np.abs(x - exact).max() <= max(info.forward_error_bound, 1e-11) * np.abs(exact).max()
        assert 0.1 <= info.condition_estimate / np.linalg.cond(a, np.inf) <= 3


def test_a_complex_field_of_a_record_is_copied():
    a, b = random_system((9, 9), (9,), "c16")
    assert_close(headroom.solve(np.rec.fromarrays([a.real, a])["f1"], b), np.linalg.solve(a, b))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_takes_any_layout_and_changes_nothing(device, layout):
    plain = random_system((70, 70), (70, 3))
    a, b = map(LAYOUTS[layout], plain)
    a.flags.writeable = b.flags.writeable = False
    assert_close(headroom.solve(a, b, device=device), np.linalg.solve(*plain))
    assert np.array_equal(a, plain[0])
    assert np.array_equal(b, plain[1])


def test_takes_lists_and_broadcast_views():
    assert headroom.solve([[2, 0], [0, 4]], [2, 2]).tolist() == [1, 0.5]
    a, _ = random_system((4, 4), (4,))
    b = np.broadcast_to(1.0, (4, 3))
    assert_close(headroom.solve(a, b), np.linalg.solve(a, b))


def test_a_singular_matrix_raises_linalgerror(device):
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        headroom.solve([[1, 2], [2, 4]], [1, 1], device=device)
    stack = np.tile(np.eye(2), (2, 3, 1, 1))
    stack[1, 2] = 1
    with pytest.raises(headroom.SingularError, match=r"system \[1, 2\]"):
        headroom.factorize(stack, device=device)


@pytest.mark.parametrize(
    ("a", "b", "options", "error", "message"),
    [
        (np.ones((2, 3)), np.ones(2), {}, np.linalg.LinAlgError, "square"),
        (np.ones(2), np.ones(2), {}, np.linalg.LinAlgError, "square"),
        (np.eye(2), np.ones(3), {}, ValueError, "does not fit"),
        (np.eye(2), 1.0, {}, ValueError, "does not fit"),
        (np.ones((2, 1, 1)), np.ones((3, 1, 1)), {}, ValueError, "broadcast"),
        (np.eye(2, dtype="f2"), np.ones(2), {}, TypeError, "float16"),
        (np.eye(2, dtype=np.longdouble), np.ones(2), {}, TypeError, "convert it"),
        (np.eye(1), ["1"], {}, TypeError, "convert it"),
        ([[np.nan]], [1], {}, headroom.InputError, "NaN"),
        (np.ma.masked_equal(np.eye(2), 0), np.ones(2), {}, headroom.InputError, "masked"),
        (np.eye(2), np.ones(2), {"factor": "fp7"}, headroom.InputError, "fp7"),
        (np.eye(2), np.ones(2), {"device": "tpu"}, headroom.InputError, "tpu"),
        (np.eye(2), np.ones(2), {"device": "gpu:99"}, headroom.MachineError, "(?i)gpu"),
    ],
)
def test_bad_input_is_named(a, b, options, error, message):
    with pytest.raises(error, match=message):
        headroom.solve(a, b, **options)


def test_a_stack_has_an_info_for_each_system():
    a, b = random_system((3, 4, 4), (4,))
    _, infos = headroom.solve(a, b, return_info=True)
    assert [type(info) for info in infos] == [headroom.SolveInfo] * 3
    assert len(headroom.factorize(a).info) == 3


@pytest.mark.parametrize(("count", "n"), [(500, 7), (3, 620)])
def test_stacks_of_small_and_of_large_systems(count, n):
    a, b = random_system((count, n, n), (count, n, 2))
    assert_close(headroom.solve(a, b, threads=3), np.linalg.solve(a, b))
    a[-2] = 0
    with pytest.raises(headroom.SingularError, match=rf"system \[{count - 2}\]"):
        headroom.solve(a, b, threads=3)


def test_factors_survive_a_change_to_the_matrix(device):
    a, b = random_system((50, 50), (50,))
    expected = np.linalg.solve(a, b)
    factors = headroom.factorize(a, factor="fp32", estimate_error=True, device=device)
    a[:] = 0
    x, info = factors.solve(b, return_info=True)
    assert_close(x, expected)
    assert info.forward_error_bound <= 1e-10
    assert factors.info.factor == "fp32"


def test_factors_keep_an_uncopied_matrix_alive():
    a, b = random_system((400, 400), (400,))
    factors = headroom.factorize(a.copy(), copy=False)
    gc.collect()
    np.full_like(a, np.nan)
    assert_close(factors.solve(b), np.linalg.solve(a, b))


@pytest.mark.parametrize("name", ["olm1000", "young1c"])
def test_real_matrices_agree_with_scipy(data, device, name):
    a = scipy.io.mmread(data / "matrices" / f"{name}.mtx").toarray()
    b = a.sum(axis=1)
    assert_close(headroom.solve(a, b, device=device), scipy.linalg.solve(a, b), 1e-9)


def test_full_accuracy_gives_the_last_digits(device):
    a = scipy.linalg.invhilbert(8, exact=True).astype(np.float64)  # Its condition is 1e10.
    exact = scipy.linalg.hilbert(8)[:, 0]
    options = {"accuracy": "full", "device": device}
    assert_close(headroom.solve(a, np.eye(8)[0], **options), exact, 1e-15)
    assert_close(headroom.factorize(a, **options).solve(np.eye(8)[0]), exact, 1e-15)
    with pytest.raises(headroom.InputError, match="accuracy"):
        headroom.solve(a, exact, accuracy="best")


def test_attempts_name_their_decomposition(device):
    a, b = random_system((300, 300), (300,))
    for matrix, decomposition in (a, "lu"), (a @ a.T, "cholesky"):
        _, info = headroom.solve(matrix, b, return_info=True, factor="fp32", device=device)
        assert info.attempts[-1].decomposition == decomposition


def test_a_heat_step_reaches_every_point_as_in_scipy():
    line = scipy.sparse.diags([-1.0, 2, -1.0], [-1, 0, 1], shape=(80, 80))
    a = scipy.sparse.csc_array(scipy.sparse.eye(6400) + scipy.sparse.kronsum(line, line))
    b = np.eye(1, 6400)[0]
    x, info = headroom.solve(a, b, return_info=True)
    np.testing.assert_allclose(x, scipy.sparse.linalg.spsolve(a, b), rtol=1e-11)
    assert info.componentwise_error < 1e-15


@pytest.mark.parametrize("kind", ["float32", "complex64"])
def test_single_precision_is_as_right_as_numpy(kind):
    a, b = scipy.linalg.hilbert(8).astype(kind), np.ones(8, kind)
    np.testing.assert_allclose(headroom.solve(a, b), np.linalg.solve(a, b), rtol=2e-7)


def test_inverse_iteration_needs_singular_allowed():
    a = np.random.default_rng(0).standard_normal((40, 40))
    values, vectors = np.linalg.eigh(a := a + a.T)
    shifted = a - values[7] * np.eye(40)
    with pytest.raises(headroom.SingularError):
        headroom.solve(shifted, np.ones(40))
    x, info = headroom.solve(shifted, np.ones(40), singular="allow", return_info=True)
    assert info.singular
    assert abs(x @ vectors[:, 7]) / np.linalg.norm(x) == pytest.approx(1, abs=1e-12)
