"""Times solves and fits beside PyTorch on a GPU, or NumPy and SciPy on the CPU, and checks the answers.

    PYTHONPATH=build/python python bench/solve_peers.py [--device cpu] [--case "stack 16" ...]

A time is that of the whole call, on data that is already on the device. The calls take turns.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import torch

import headroom

RUNS = 7
USES_BEFORE = 99


class Job(NamedTuple):
    ours: Callable[[], Any]
    peer: Callable[[], Any]
    a: Any
    b: Any
    expected: Any = None
    """For a fit, whose residual is not small, and for a gradient."""
    tolerance: float | None = None
    """Where the peer's own error is larger than a solve's."""


def uniform(device: str, *shape: int, dtype: torch.dtype = torch.float64) -> Any:
    entries = 2 * torch.rand(shape, dtype=dtype, device=device) - (1 + 1j if dtype.is_complex else 1)
    return entries.numpy() if device == "cpu" else entries


def general(
    n: int, device: str, *, stack: int = 0, columns: int = 1, dtype: torch.dtype = torch.float64
) -> Job:
    axes = (stack,) if stack else ()
    a, b = (uniform(device, *axes, n, width, dtype=dtype) for width in (n, columns))
    peer = np.linalg.solve if device == "cpu" else torch.linalg.solve
    return Job(partial(headroom.solve, a, b, progress=False), partial(peer, a, b), a, b)


def graded(n: int, device: str) -> Job:
    """Its singular values fall geometrically, by 1e12."""
    u, v = (torch.linalg.qr(torch.randn(n, n, dtype=torch.float64, device=device))[0] for _ in range(2))
    job = general(n, device)
    torch.as_tensor(job.a).copy_(u * torch.logspace(0, -12, n, dtype=torch.float64, device=device) @ v)
    return job


def covariance(n: int, device: str, *, columns: int = 1, needs_fp64: bool = False) -> Job:
    """Of random points in six dimensions: Matern 3/2 with noise, or a wide Gaussian with hardly any."""
    points = torch.rand(n, 6, dtype=torch.float64, device=device)
    apart = torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist")
    a = (-(apart**2) / 8).exp() if needs_fp64 else (1 + 3**0.5 * apart) * (-(3**0.5) * apart).exp()
    a.diagonal().add_(1e-8 if needs_fp64 else 1e-2)
    b = uniform(device, n, columns)
    ours = partial(headroom.solve, a.numpy() if device == "cpu" else a, b, progress=False)
    if device == "cpu":
        return Job(ours, lambda: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a.numpy()), b), a.numpy(), b)
    return Job(ours, lambda: torch.cholesky_solve(b, torch.linalg.cholesky(a)), a, b)


def repeated(n: int, device: str) -> Job:
    a, b = uniform(device, n, n), uniform(device, n, 1)
    ours = partial(headroom.factorize(a, progress=False).solve, b, progress=False)
    for _ in range(USES_BEFORE):
        ours()
    if device == "cpu":
        return Job(ours, partial(scipy.linalg.lu_solve, scipy.linalg.lu_factor(a), b), a, b)
    return Job(ours, partial(torch.linalg.lu_solve, *torch.linalg.lu_factor(a), b), a, b)


def banded(n: int, device: str, *, width: int = 1) -> Job:
    offsets = range(-width, width + 1)
    diagonals = [uniform(device, n - abs(offset)) + 3 * width * (offset == 0) for offset in offsets]
    a, b = scipy.sparse.diags_array(diagonals, offsets=offsets, format="csr"), uniform(device, n, 1)
    return Job(
        partial(headroom.solve, a, b, progress=False), partial(scipy.sparse.linalg.spsolve, a, b), a, b
    )


def fit(m: int, n: int, device: str, *, condition: float) -> Job:
    """Beside PyTorch, or the fastest of SciPy's drivers."""
    spectrum = torch.logspace(0, -np.log10(condition), n, dtype=torch.float64, device=device)
    mixing = spectrum[:, None] * torch.linalg.qr(torch.as_tensor(uniform(device, n, n)))[0]
    a = uniform(device, m, n) @ (mixing.numpy() if device == "cpu" else mixing)
    b = a @ uniform(device, n, 1) + uniform(device, m, 1) / condition
    drivers = [
        partial(scipy.linalg.lstsq, a, b, 1e-16, lapack_driver=name) for name in ("gelsd", "gelsy", "gelss")
    ]
    peer: Callable[[], Any] = partial(torch.linalg.lstsq, a, b)
    if device == "cpu":
        peer = min(drivers, key=lambda call: seconds_of(call, device))
    return Job(partial(headroom.lstsq, a, b, progress=False), peer, a, b, peer()[0])


def gaussian_process(n: int, device: str) -> Job:
    """The marginal likelihood and its gradient by the covariance, which the check multiplies by b."""
    a, b = covariance(n, device)[2:4]
    a.requires_grad_()

    def ours() -> Any:
        factors = headroom.factorize(a, factor="fp64", copy=False, progress=False)
        return (b * factors.solve(b)).sum() + factors.slogdet().logabsdet

    def peer() -> Any:
        root = torch.linalg.cholesky(a)
        whitened = torch.linalg.solve_triangular(root, b, upper=False)
        return whitened.square().sum() + 2 * root.diagonal().log().sum()

    def times_b(loss: Callable[[], Any]) -> Any:
        return torch.autograd.grad(loss(), a)[0] @ b

    return Job(partial(times_b, ours), partial(times_b, peer), a.detach(), b, times_b(peer), 1e-9)


def stacks(*sizes: tuple[int, int]) -> dict[str, Callable[[str], Job]]:
    return {f"stack {n}": partial(general, n, stack=count) for count, n in sizes}


JOBS: dict[str, dict[str, Callable[[str], Job]]] = {
    "cuda": {
        **{f"uniform {n}": partial(general, n) for n in (64, 256, 1024, 4096, 16384, 32768)},
        "graded 16384": partial(graded, 16384),
        **{f"covariance {n}": partial(covariance, n) for n in (8192, 16384, 32768)},
        "covariance 16384 x 1024": partial(covariance, 16384, columns=1024),
        "uniform 8192 x 8192": partial(general, 8192, columns=8192),
        "uniform 16384 x 256": partial(general, 16384, columns=256),
        "complex 16384": partial(general, 16384, dtype=torch.complex128),
        "repeated 16384": partial(repeated, 16384),
        **{
            f"lstsq {n} 1e{digits}": partial(fit, m, n, condition=10.0**digits)
            for m, n in ((1_000_000, 128), (262_144, 1024), (131_072, 4096))
            for digits in (2, 10)
        },
        "process 16384": partial(gaussian_process, 16384),
        **stacks((1_000_000, 3), (200_000, 16), (20_000, 64), (500, 128), (32, 1024)),
    },
    "cpu": {
        **{f"uniform {n}": partial(general, n) for n in (8, 64, 256, 512, 1024, 2048, 4096)},
        "graded 4096": partial(graded, 4096),
        "covariance 4096": partial(covariance, 4096),
        "covariance in FP64 4096": partial(covariance, 4096, needs_fp64=True),
        "uniform 1024 x 1024": partial(general, 1024, columns=1024),
        "repeated 1000": partial(repeated, 1000),
        "lstsq 1e2": partial(fit, 100_000, 500, condition=1e2),
        "lstsq 1e10": partial(fit, 100_000, 500, condition=1e10),
        "tridiagonal 200000": partial(banded, 200_000),
        "banded 200000": partial(banded, 200_000, width=5),
        **stacks((200_000, 3), (50_000, 8), (5_000, 32), (1_000, 64), (200, 128)),
    },
}


def backward_error(job: Job, x: Any) -> float:
    norm = abs(job.a).sum(-1).max()
    b = job.b if job.expected is None else job.a @ job.expected
    return float(abs(b - job.a @ x).max() / (norm * abs(x).max()))


def seconds_of(call: Callable[[], Any], device: str) -> float:
    start = time.perf_counter()
    call()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--device", choices=["cpu", "gpu"], default="gpu" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--case", nargs="+", default=[""], help="only the jobs whose names begin so")
    arguments = parser.parse_args()
    device = "cuda" if arguments.device == "gpu" else "cpu"
    print(torch.cuda.get_device_name() if device == "cuda" else "CPU")
    for name, make in JOBS[device].items():
        if not name.startswith(tuple(arguments.case)):
            continue
        torch.manual_seed(1)
        job = make(device)
        error = backward_error(job, job.ours())
        if not error <= (job.tolerance or 2 * max(job.a.shape[-1], 64) ** 0.5 * 2**-53):
            raise SystemExit(f"{name}: the backward error is {error:.1e}")
        samples = [seconds_of(call, device) for call in job[:2] * (RUNS + 1)][2:]
        ours, peer = (statistics.median(samples[i::2]) * 1e3 for i in range(2))
        print(f"{name:26}{peer / ours:6.2f}x. In ms: Headroom {ours:.4g}, the peer {peer:.4g}")


if __name__ == "__main__":
    main()
