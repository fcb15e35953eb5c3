"""Arrays of PyTorch, CuPy and JAX come back as the same kind, on the same device."""

import gc

import numpy as np
import pytest

import headroom
from support import DELAY_CYCLES, assert_close, half_batch, random_system

CASES = [
    ((40, 40), (40,), "float64"),
    ((40, 40), (3, 40, 2), "float32"),
    ((2, 40, 40), (2, 40, 3), "complex128"),
]


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def assert_solves(a, b, x):
    expected = np.linalg.solve(a, b.reshape((1,) * (a.ndim - b.ndim) + b.shape) if b.ndim > 1 else b)
    assert_close(x, expected, 1000 * np.finfo(a.dtype).eps)


@pytest.mark.parametrize(("shape_a", "shape_b", "dtype"), CASES)
def test_torch(torch, torch_device, shape_a, shape_b, dtype):
    a, b = random_system(shape_a, shape_b, dtype)
    matrix, sides = (torch.tensor(array, device=torch_device) for array in (a, b))
    for x in headroom.solve(matrix, sides), headroom.factorize(matrix).solve(sides), headroom.solve(a, sides):
        assert x.device == matrix.device
        assert_solves(a, b, x.cpu().numpy())
    assert np.array_equal(matrix.cpu().numpy(), a)


def test_torch_views(torch, torch_device):
    a, b = random_system((20, 20), (20, 2), "complex128")
    matrix, sides = (torch.tensor(array, device=torch_device) for array in (a, b))
    assert_solves(a.conj().T, b, headroom.solve(matrix.mH, sides).cpu().numpy())
    assert_solves(a.real, -b.imag, headroom.solve(matrix.real, sides.conj().imag).cpu().numpy())


def test_a_gradient_is_kept_or_refused(torch):
    a = torch.eye(2, requires_grad=True)
    assert headroom.solve(a, [1, 2]).requires_grad
    with pytest.raises(headroom.InputError, match="gradient"):
        headroom.payoff("solve", a, [1, 2])
    with torch.no_grad():
        assert headroom.solve(a, [1, 2]).tolist() == [1, 2]


def test_solve_runs_on_torchs_current_stream(torch, gpu):
    a, b = random_system((200, 200), (200,))
    ready, sides = (torch.tensor(array, device="cuda") for array in (a, b))
    headroom.solve(ready, sides)
    matrix = torch.zeros_like(ready)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        matrix.copy_(ready)
        assert_solves(a, b, headroom.solve(matrix, sides).cpu().numpy())


@pytest.mark.parametrize(("shape_a", "shape_b", "dtype"), CASES)
def test_cupy(cupy, shape_a, shape_b, dtype):
    a, b = random_system(shape_a, shape_b, dtype)
    for x in headroom.solve(cupy.asarray(a), cupy.asarray(b)), headroom.factorize(cupy.asarray(a)).solve(b):
        assert isinstance(x, cupy.ndarray)
        assert_solves(a, b, x.get())


def test_reversed_cupy_arrays(cupy, torch):
    a, b = random_system((40, 40), (40, 3))
    matrix, sides = cupy.asfortranarray(cupy.asarray(a))[:, ::-1], cupy.asarray(b)[::-1]
    assert_solves(a[:, ::-1], b[::-1], headroom.solve(matrix, sides).get())
    assert_solves(a, b[::-1], headroom.solve(torch.tensor(a, device="cuda"), sides).cpu().numpy())
    qkv, offsets, _ = half_batch()
    expected = headroom.attend(*qkv[:, ::-1], offsets, device="cpu")
    assert_close(headroom.attend(*cupy.asarray(qkv)[:, ::-1], offsets).get(), expected, 2e-3)
    cache = cupy.asarray(qkv)[:, ::-1]
    with pytest.raises(headroom.InputError, match="k_cache has a negative stride"):
        headroom.flash_attn_with_kvcache(cache[:, :1].copy(), cache, cache)


@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_a_tensor_beside_another_library_keeps_its_flags_and_its_order(library, torch, gpu):
    a, b = random_system((40, 40), (40,), "complex64")
    matrix, ready = pytest.importorskip(library).asarray(a), torch.tensor(b, device="cuda")
    assert_solves(a, b.conj(), np.array(headroom.solve(matrix, ready.conj()).tolist(), a.dtype))
    sides = torch.zeros_like(ready)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        x = headroom.solve(matrix, sides.copy_(ready))
    assert_solves(a, b, np.array(x.tolist(), a.dtype))


def test_attention_waits_for_the_offsets_of_another_library(cupy, torch):
    qkv, offsets, expected = half_batch()
    arrays, ready = cupy.asarray(qkv), torch.tensor(offsets, device="cuda", dtype=torch.int32)
    headroom.attend(*arrays, ready)
    late = torch.zeros_like(ready)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        assert_close(headroom.attend(*arrays, late.copy_(ready)).get(), expected, 2e-3)
    out = headroom.attend(*torch.tensor(qkv, device="cuda"), cupy.asarray(offsets))
    assert_close(out.cpu().numpy(), expected, 2e-3)


def test_a_read_only_array_of_any_library():
    strict = pytest.importorskip("array_api_strict")
    a, b = random_system((20, 20), (20, 2))
    a.flags.writeable = False
    assert_solves(a, b, np.from_dlpack(headroom.solve(strict.asarray(a), strict.asarray(b))))


def test_solve_runs_on_cupys_current_stream(cupy):
    delay = cupy.RawKernel(
        'extern "C" __global__ void delay(long n) { for (long t = clock64(); clock64() - t < n;); }',
        "delay",
    )
    a, b = random_system((200, 200), (200,))
    ready, matrix = cupy.asarray(a), cupy.zeros(a.shape)
    headroom.solve(ready, b)
    with cupy.cuda.Stream(non_blocking=True):
        delay((1,), (1,), (np.int64(DELAY_CYCLES),))
        matrix[:] = ready
        factors = headroom.factorize(matrix, copy=False)
    gc.collect()  # The factors now hold the last reference to that stream.
    assert_solves(a, b, factors.solve(b).get())


@pytest.mark.parametrize(("shape_a", "shape_b", "dtype"), CASES)
def test_jax(jax, device, shape_a, shape_b, dtype):
    place = jax.devices(device)[0]
    a, b = random_system(
        shape_a, shape_b, {"float64": "float32", "complex128": "complex64"}.get(dtype, dtype)
    )
    matrix, sides = (jax.device_put(array, place) for array in (a, b))
    for x in headroom.solve(matrix, sides), headroom.factorize(matrix).solve(b):
        assert x.devices() == {place}
        assert_solves(a, b, np.asarray(x))


def test_jax_tracing_is_refused(jax):
    with pytest.raises(headroom.InputError, match="traced"):
        jax.jit(headroom.solve)(np.eye(2), np.ones(2))


def test_attend_on_cupy(cupy):
    qkv, offsets, expected = half_batch()
    with cupy.cuda.Stream(non_blocking=True):
        assert_close(headroom.attend(*cupy.asarray(qkv), cupy.asarray(offsets)).get(), expected, 2e-3)


def test_attend_on_jax(jax, device):
    qkv, offsets, expected = half_batch()
    place = jax.devices(device)[0]
    out = headroom.attend(*jax.device_put(qkv, place), jax.device_put(offsets, place))
    assert out.devices() == {place}
    assert_close(np.asarray(out), expected, 2e-3)
