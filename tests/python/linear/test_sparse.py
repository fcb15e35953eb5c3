import ctypes.util
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import headroom

TYPES = ["float64", "float32", "complex128", "complex64"]


def random_values(rng, shape, dtype):
    values = rng.uniform(-1, 1, shape)
    return (values + 1j * rng.uniform(-1, 1, shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def system(n, dtype="float64", seed=0):
    """With repeated entries, and a large one in each row that lies off the diagonal."""
    rng = np.random.default_rng(seed)
    rows = np.concatenate([np.arange(n), rng.integers(0, n, 2 * n)])
    columns = np.concatenate([rng.permutation(n), rng.integers(0, n, 2 * n)])
    values = random_values(rng, 3 * n, dtype)
    values[:n] += 8
    return sp.coo_array((values, (rows, columns)), (n, n)), random_values(rng, (n, 3), dtype)


def assert_close(x, expected):
    assert x.shape == expected.shape
    assert abs(x - expected).max() <= 200 * np.finfo(x.dtype).eps * abs(expected).max()


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_takes_every_layout(layout, kind):
    a, b = system(600)
    x, info = headroom.solve(getattr(sp, f"{layout}_{kind}")(a), b[:, 0], return_info=True, device="cpu")
    assert_close(x, np.linalg.solve(a.toarray(), b[:, 0]))
    assert (info.storage, info.factor) == ("sparse", "fp32")
    assert "dense arithmetic" in info.storage_reason


@pytest.mark.parametrize("storage", ["sparse", "dense"])
@pytest.mark.parametrize("accuracy", ["standard", "full"])
@pytest.mark.parametrize("dtype", TYPES)
def test_factors_solve_every_side_in_every_type(dtype, accuracy, storage):
    a, b = system(80, dtype)
    dense = a.toarray().astype(complex)
    options = {"storage": storage, "accuracy": accuracy, "factor": "fp32", "device": "cpu"}
    factors = headroom.factorize(a, estimate_error=True, **options)
    a.data[:] = 0
    assert factors.info.storage == storage
    for transposed, conjugated in np.ndindex(2, 2):
        x, info = factors.solve(b, transposed=transposed, conjugated=conjugated, return_info=True)
        matrix = dense.T if transposed else dense
        assert (x.dtype, info.factor) == (dtype, "fp32")
        assert_close(x, np.linalg.solve(matrix.conj() if conjugated else matrix, b))


@pytest.mark.parametrize("seed", range(40))
def test_random_patterns_get_the_dense_verdict(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 30)
    a = rng.integers(-2, 3, (n, n)) * (rng.random((n, n)) < 5 / n)
    if seed % 2:
        a = a @ a.T
    b = a @ np.ones(n)
    if np.linalg.matrix_rank(a) < n:
        with pytest.raises(headroom.SingularError):
            headroom.solve(sp.csr_array(a), b, storage="sparse")
    else:
        x, info = headroom.solve(sp.csr_array(a), b, storage="sparse", return_info=True)
        assert abs(x - 1).max() <= info.forward_error_bound * abs(x).max() < 1e-6


def test_shapes_and_types_are_numpys():
    a, _ = system(20)
    b = random_values(np.random.default_rng(1), (4, 20, 2), "complex128")
    for given in (a, a.toarray()):
        assert_close(headroom.solve(given, b, storage="sparse"), np.linalg.solve(a.toarray(), b))
    assert headroom.solve(sp.csr_array((0, 0)), np.ones(0), storage="sparse").shape == (0,)


def test_a_gpu_takes_it_dense(gpu):
    a, b = system(600)
    x, info = headroom.solve(a, b, device="gpu", return_info=True)
    assert_close(x, np.linalg.solve(a.toarray(), b))
    assert (info.storage, info.device[:3]) == ("dense", "gpu")


def test_a_matrix_too_large_to_be_dense():
    n = 300_000
    a = sp.diags([-1.0, 4.0, -2.0, 1.0], [-1, 0, 1, n - 1], (n, n))
    x, info = headroom.solve(a, a @ np.ones(n), return_info=True)
    assert_close(x, np.ones(n))
    assert "1.44 TB" in info.storage_reason


@pytest.mark.parametrize(
    ("a", "options", "error", "message"),
    [
        (sp.eye(2, 3), {}, np.linalg.LinAlgError, "square"),
        (sp.eye(3), {}, headroom.InputError, "does not fit"),
        (sp.eye(2) * np.inf, {"storage": "sparse"}, headroom.InputError, "infinity in row 1, column 1"),
        (sp.eye(2, dtype=np.longdouble), {}, TypeError, "convert it"),
        (sp.csr_array((2, 2)), {}, headroom.SingularError, "row 1 is zero"),
        (sp.eye(2), {"storage": "sparse", "device": "gpu"}, headroom.InputError, "dense storage"),
        (np.eye(2), {"storage": "banded"}, headroom.InputError, "banded"),
    ],
)
def test_bad_input_is_named(a, options, error, message):
    with pytest.raises(error, match=message):
        headroom.solve(a, np.ones(2), **options)


SOLVE = "assert headroom.solve([[2.0, 1], [0, 4]], [3.0, 4], storage='sparse').tolist() == [1, 1]"


def run_python(*lines):
    subprocess.run([sys.executable, "-c", "\n".join(["import ctypes, headroom", *lines])], check=True)


def test_the_stand_ins_for_mpi_stay_hidden():
    run_python(SOLVE, "assert not hasattr(ctypes.CDLL(None), 'MPI_Init')")


def test_mumps_never_calls_a_real_mpi():
    if not (library := ctypes.util.find_library("mpi_mpifh")):
        pytest.skip("Open MPI is not installed")
    run_python(f"ctypes.CDLL({library!r}, ctypes.RTLD_GLOBAL)", SOLVE)
