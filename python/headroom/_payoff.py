import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

import numpy as np

from headroom import _native
from headroom._arrays.frameworks import Array, framework_of, leading
from headroom._attention.arrays import exported, with_whole_rows
from headroom._attention.batch import key_bounds
from headroom._attention.options import options_of
from headroom._backtest.backtests import Setup
from headroom._backtest.bars import Bars
from headroom._backtest.inputs import gather
from headroom._errors import InputError
from headroom._lanes import Lane, visiting
from headroom._linear.options import solve_options
from headroom._linear.system import System, engine_matrix
from headroom._reported import Reported
from headroom._request import Place, Progress, requesting

_Study: TypeAlias = tuple[float, str | os.PathLike[str] | None]


@dataclass(frozen=True, repr=False)
class Payoff(Reported):
    """The fields of `headroom payoff --json`, printed as that command does. GPU figures need a GPU."""

    _command = "payoff"

    device: str
    device_name: str
    seconds: float
    check: dict[str, bool]
    engine: str
    job: str
    size: int
    unit: str
    cpu_name: str
    threads: int
    gpu_name: str | None
    predicted: bool
    algorithm_factor: float
    """The naive CPU path's time over the best one's."""
    hardware_factor: float | None
    """The best CPU path's time over the GPU's, copies included."""
    total_factor: float | None
    spread: dict[str, list[float] | None]
    overhead_seconds: float | None
    break_even: int | None
    half_speed_batch: int | None
    limit_factor: float | None
    cold: dict[str, Any] | None
    extrapolated: list[str]
    points: list[dict[str, Any]]
    fits: dict[str, Any]
    curve: list[dict[str, Any]]
    roofline: list[dict[str, Any]]
    verdict: str
    notes: list[str]
    calibration: str | None
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _report_fields(self) -> Mapping[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "_text"}


def payoff(
    engine: Literal["solve", "sweep", "attend"],
    /,
    *inputs: Any,
    budget: float = 20,
    predict: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Payoff:
    """Time a job's naive CPU, best CPU and GPU paths over a ladder of sizes, and say whether the GPU pays.

    Args:
        engine: The name of the function whose job it is.
        inputs, options: That function's arguments, in host memory. Without input the job is generated, and
            with no options either it calibrates `device="auto"`. Here "auto" is a GPU wherever there is one.
        budget: The seconds to spend.
        predict: A file of `headroom probe --save`, whose GPU is predicted in place of timing one.

    Raises:
        NoAnswerError: An answer failed its check.
    """
    studies: dict[str, Any] = {"solve": _solve, "sweep": _sweep, "attend": _attend}
    if not isinstance(engine, str) or engine not in studies:
        raise InputError("the first argument names the engine: 'solve', 'sweep' or 'attend'")
    if isinstance(budget, str):
        raise InputError(f"budget is a number of seconds, not {budget!r}")
    as_json, text = studies[engine]((float(budget), predict), *inputs, **options)
    found = json.loads(as_json)
    del found["format_version"]
    return Payoff(**found, _text=text)


@contextmanager
def _timing(
    device: str = "auto", lane: Lane | None = None, threads: int = 0, progress: Progress = None
) -> Iterator[_native.Request]:
    with (
        visiting(lane, device) as visit,
        requesting("timing", Place.for_host_input(visit.device), threads, progress) as request,
    ):
        yield request


def _solve(
    study: _Study,
    a: Array | None = None,
    b: Array | None = None,
    *,
    factor: str = "auto",
    refine: str = "auto",
    accuracy: str = "standard",
    singular: str = "refuse",
    **where: Any,
) -> tuple[str, str]:
    if a is None:
        a = np.empty((0, 0))
    if hasattr(a, "tocoo"):
        raise InputError("payoff times dense factors only: call toarray() on the matrix")
    framework, like = leading(a, b)
    matrix, form = engine_matrix(framework, framework.adopt(a, like))
    if len(form.shape) > 2:
        raise InputError("payoff times one system, not a stack")
    sides = matrix.sum(1) if b is None else framework.adopt(b, like)
    with _timing(**where) as request:
        arguments = (request, study, solve_options(factor, refine, accuracy, singular))
        return System(framework, like, form).solve(
            sides, lambda b, _: _native.payoff_solve(framework.export(matrix), b, *arguments)
        )[1]


def _sweep(study: _Study, prices: Any = None, strategy: str | None = None, **options: Any) -> tuple[str, str]:
    options.pop("top", None)
    setup = Setup(strategy, options)  # type: ignore[arg-type]
    bars = Bars(np.empty(0, np.int64), np.empty(0)) if prices is None else gather(prices, options)
    if prices is not None and bars.close.size == 0:
        raise InputError("the prices have no bars")
    with setup.running() as (backtests, request):
        return backtests.payoff(request, bars, study)


def _attend(
    study: _Study,
    q: Array | None = None,
    k: Array | None = None,
    v: Array | None = None,
    cu_seqlens_q: Array | None = None,
    cu_seqlens_k: Array | None = None,
    *,
    seqlens_q: Array | None = None,
    seqlens_k: Array | None = None,
    **options: Any,
) -> tuple[str, str]:
    tensors: list[Any] = []
    indices: list[list[int]] = [[], [], [], []]
    if q is not None:
        if k is None or v is None:
            raise InputError("q needs k and v")
        framework = framework_of(q)
        q, k, v = (with_whole_rows(framework.adopt(tensor, q)) for tensor in (q, k, v))
        cu_seqlens_k, seqlens_k = key_bounds(q, k, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k)
        if cu_seqlens_q is None:
            (q, cu_seqlens_q), (k, cu_seqlens_k), (v, _) = map(_packed, (q, k, v))
        tensors = exported(q, k, v)
        indices = [_integers(vector) for vector in (cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k)]
    where = {name: options.pop(name) for name in ("device", "lane", "threads", "progress") if name in options}
    if "check" in options:
        raise TypeError("payoff takes no check: it checks every answer")
    with _timing(**where) as request:
        return _native.payoff_attend(tensors, indices, request, study, options_of(**options))


def _packed(padded: Array) -> tuple[Array, Array]:
    """A study cuts a batch at its offsets, so a padded one gets evenly spaced ones."""
    if padded.ndim != 4:
        raise InputError("without offsets, q, k and v must be [batch, length, heads, dim]")
    sequences, length, *heads = padded.shape
    return padded.reshape((sequences * length, *heads)), np.arange(sequences + 1) * length


def _integers(vector: Array | None) -> list[int]:
    if vector is None:
        return []
    values = np.asarray(vector.tolist() if hasattr(vector, "tolist") else vector)
    if values.ndim != 1 or values.dtype.kind not in "iu" or (values != values.astype(np.int32)).any():
        raise InputError("offsets and lengths must be vectors of integers that int32 can hold")
    return [int(value) for value in values]
