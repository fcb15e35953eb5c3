"""Fast, checked linear solves, backtest sweeps and attention, on CPUs and NVIDIA GPUs."""

from headroom import _native
from headroom._accelerate.block import Acceleration, accelerate
from headroom._attention.attend import attend
from headroom._attention.backward import attend_backward
from headroom._attention.batch import Gradients
from headroom._attention.decode import flash_attn_with_kvcache
from headroom._attention.flash import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
    pad_input,
    unpad_input,
)
from headroom._attention.sdpa import scaled_dot_product_attention
from headroom._backtest.prices import read_prices
from headroom._backtest.returns import returns
from headroom._backtest.shards import merge, sweep_shard
from headroom._backtest.sweep import sweep
from headroom._backtest.trace import Trace, WalkForward, trace, walk_forward
from headroom._errors import Error, InputError, MachineError, NoAnswerError, SingularError
from headroom._full_rate.linear import full_rate_linear
from headroom._lanes import Lane, split_lanes
from headroom._linear.determinant import LogDeterminant
from headroom._linear.factorization import Factorization, factorize
from headroom._linear.info import Attempt, SolveInfo
from headroom._linear.lstsq import LstsqInfo, lstsq
from headroom._linear.slogdet import slogdet
from headroom._linear.solve import solve
from headroom._native import gpu_count, release_gpu_memory
from headroom._payoff import Payoff, payoff
from headroom._probe import Probe, ProbeComparison, compare_probes, probe, read_probe, write_probe
from headroom._report import Report, report

__version__ = _native.version()

__all__ = [
    "Acceleration",
    "Attempt",
    "Error",
    "Factorization",
    "Gradients",
    "InputError",
    "Lane",
    "LogDeterminant",
    "LstsqInfo",
    "MachineError",
    "NoAnswerError",
    "Payoff",
    "Probe",
    "ProbeComparison",
    "Report",
    "SingularError",
    "SolveInfo",
    "Trace",
    "WalkForward",
    "accelerate",
    "attend",
    "attend_backward",
    "compare_probes",
    "factorize",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "full_rate_linear",
    "gpu_count",
    "lstsq",
    "merge",
    "pad_input",
    "payoff",
    "probe",
    "read_prices",
    "read_probe",
    "release_gpu_memory",
    "report",
    "returns",
    "scaled_dot_product_attention",
    "slogdet",
    "solve",
    "split_lanes",
    "sweep",
    "sweep_shard",
    "trace",
    "unpad_input",
    "walk_forward",
    "write_probe",
]
