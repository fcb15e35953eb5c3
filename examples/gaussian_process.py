"""Fits a Gaussian process's hyperparameters by its marginal likelihood, with one factorization a step."""

import torch

import headroom

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
points = 10 * torch.rand(600, dtype=torch.float64, device=device)
squared_distances = (points[:, None] - points) ** 2
identity = torch.eye(len(points), dtype=torch.float64, device=device)


def covariance(length: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    return (-squared_distances / (2 * length**2)).exp() + noise**2 * identity


truth = torch.tensor([0.5, 0.1], dtype=torch.float64, device=device)
values = torch.linalg.cholesky(covariance(*truth)) @ torch.randn_like(points)
logs = torch.zeros_like(truth, requires_grad=True)
optimizer = torch.optim.LBFGS([logs], max_iter=15, line_search_fn="strong_wolfe")


def loss() -> torch.Tensor:
    optimizer.zero_grad()
    factors = headroom.factorize(covariance(*logs.exp()), factor="fp64", copy=False)
    negative_log_likelihood = (values @ factors.solve(values) + factors.slogdet().logabsdet) / (
        2 * len(values)
    )
    negative_log_likelihood.backward()
    return negative_log_likelihood


optimizer.step(loss)
print(f"length {logs[0].exp().item():.2f} and noise {logs[1].exp().item():.2f}; the truth is 0.50 and 0.10")
torch.testing.assert_close(logs.exp(), truth, rtol=0.2, atol=0)
