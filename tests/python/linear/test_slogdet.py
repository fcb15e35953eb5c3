import numpy as np
import pytest
import scipy.sparse

import headroom


def matrices(dtype):
    rng = np.random.default_rng(1)

    def normal(n):
        return rng.standard_normal((n, n)) + (1j * rng.standard_normal((n, n)) if dtype[0] == "c" else 0)

    root, scales = normal(530), 10.0 ** rng.uniform(-8, 8, (2, 60))
    covariance = root @ root.conj().T + 50 * np.eye(530)
    skewed = covariance.copy()
    skewed[[3, 400], [400, 3]] *= [1, -1]  # Its rows and columns still have the same sums of magnitudes.
    return {
        "one": -abs(normal(1)),
        "general": normal(530),
        "scaled": scales[0, :, None] * normal(60) * scales[1],
        "covariance": covariance,
        "nearly symmetric": skewed,
        "indefinite": covariance - 80 * np.eye(530),
        "tridiagonal": np.tril(np.triu(normal(530), -1), 1),
        "band": np.tril(np.triu(normal(530), -2), 4) + 2 * np.eye(530),
        "permutation": rng.permutation(np.eye(77)),
    }


def assert_as_numpys(found, a):
    sign, log = np.linalg.slogdet(a)
    tolerance = 2e-6 if log.dtype == "f4" else 1e-10
    assert (found.sign.dtype, found.logabsdet.dtype) == (sign.dtype, log.dtype)
    assert np.shape(found.sign) == np.shape(sign)
    np.testing.assert_allclose(found.sign, sign, atol=tolerance)
    np.testing.assert_allclose(
        found.logabsdet, log, atol=1e-10, rtol=tolerance / 1e3 if log.dtype == "f8" else tolerance
    )


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
def test_agrees_with_lapack(dtype, device):
    for given in matrices(dtype).values():
        a = given.astype(dtype)
        assert_as_numpys(headroom.slogdet(a, device=device), a)
        factors = headroom.factorize(a, device=device)
        assert_as_numpys(factors.slogdet(), a)
        assert factors.solve(a[:, 0], return_info=True)[1].factor == "fp64"


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_of_sparse_factors(dtype):
    for a in (x.astype(dtype) for x in matrices(dtype).values()):
        sparse = scipy.sparse.csr_array(a)
        assert_as_numpys(headroom.slogdet(sparse, storage="sparse"), a)
        assert_as_numpys(headroom.factorize(sparse, storage="sparse", factor="fp32").slogdet(), a)


def test_of_stacks_and_at_the_edges():
    stack = np.random.default_rng(2).standard_normal((2, 3, 4, 4))
    stack[1, 1, 2] = 0
    for a in stack, stack[:0], np.ones((2, 0, 0)), np.ones((3, 3)), 1e300 * np.eye(40), 1e-310 * np.eye(2):
        assert_as_numpys(headroom.slogdet(a), a)
    assert headroom.slogdet(np.diag([1 + 2**-40, 1])).logabsdet == pytest.approx(2**-40, rel=1e-11, abs=0)
    assert headroom.slogdet(scipy.sparse.csr_array((900, 900))) == (0, -np.inf)
    with pytest.raises(headroom.InputError, match="a NaN"):
        headroom.slogdet([[np.nan]])
