from typing import Any, NamedTuple

import numpy as np

from headroom._arrays.frameworks import Array, Framework
from headroom._linear.system import Form, common_type


class LogDeterminant(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


def as_arrays(found: list[Any], form: Form, framework: Framework, like: Array) -> LogDeterminant:
    """With the shapes and types that NumPy gives."""
    signs, logs = np.array(found, complex).reshape(-1, 2).T
    type_name = common_type(form)
    signs = (signs if form.is_complex else signs.real).astype(type_name)
    logs = logs.real.astype(signs.real.dtype)
    sign, log = (framework.adopt(x.reshape(form.shape[:-2]), like)[()] for x in (signs, logs))
    return LogDeterminant(sign, log)
