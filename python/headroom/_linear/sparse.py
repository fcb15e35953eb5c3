"""SciPy's sparse matrices and arrays, known by their methods so that SciPy need not be installed."""

from typing import Any, Literal, get_args

import numpy as np

from headroom import _native
from headroom._arrays.frameworks import framework_of
from headroom._errors import InputError, NotSquareError
from headroom._linear.system import Form, common_type

Storage = Literal["auto", "dense", "sparse"]


def is_sparse(a: Any, storage: str) -> bool:
    """Whether `a` takes the sparse path, where the storage of its factors is decided."""
    if storage not in get_args(Storage):
        raise InputError(f"unknown storage {storage!r}: use one of auto, dense, sparse")
    return storage == "sparse" or hasattr(a, "tocoo")


def sparse_matrix(a: Any) -> tuple[_native.Sparse, Form]:
    if hasattr(a, "tocoo") and not isinstance(getattr(a := a.tocoo(), "data", None), np.ndarray):
        raise InputError("a sparse matrix must be in host memory: call get() on it")
    numpy = framework_of(np.empty(0))
    if not hasattr(a, "tocoo"):
        a = numpy.adopt(a, None)
    form = Form.of(numpy, a, "a")
    if len(form.shape) != 2 or form.shape[0] != form.shape[1]:
        raise NotSquareError(f"for a sparse solve a must be one square matrix, but has shape {form.shape}")
    if isinstance(a, np.ndarray):
        rows, columns = np.nonzero(a)
        values = a[rows, columns]
    else:
        # In their own type, repeated integers or booleans add up as they do in SciPy.
        if a.dtype.kind in "biu":
            a = a.tocsr().tocoo()
        rows, columns, values = a.row, a.col, a.data
    matrix = _native.Sparse(
        form.shape[0],
        np.ascontiguousarray(rows, np.int64),
        np.ascontiguousarray(columns, np.int64),
        numpy.cast(values, common_type(form))[:, None],
    )
    return matrix, form
