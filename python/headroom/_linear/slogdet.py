from headroom import _native
from headroom._arrays.frameworks import Array, framework_of
from headroom._arrays.tracers import eagerly, is_differentiated
from headroom._errors import SingularError
from headroom._lanes import Lane, visiting
from headroom._linear.determinant import LogDeterminant, as_arrays
from headroom._linear.factorization import factorize
from headroom._linear.sparse import Storage, is_sparse, sparse_matrix
from headroom._linear.system import Form, engine_matrix
from headroom._request import Progress, requesting


@eagerly
def slogdet(
    a: Array,
    *,
    storage: Storage = "auto",
    device: str = "auto",
    lane: Lane | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> LogDeterminant:
    """The sign and logarithm of a's determinant, as `numpy.linalg.slogdet` gives them, from FP64 factors.

    `a` and the other arguments are those of `solve`. An exactly zero pivot gives 0 and minus infinity.
    A tensor that needs a gradient raises `SingularError` if it is singular to FP64 precision.
    """
    if is_differentiated(a):
        factors = factorize(
            a, factor="fp64", storage=storage, device=device, lane=lane, threads=threads, progress=progress
        )
        return factors.slogdet(progress=False)
    framework = framework_of(a)
    with visiting(lane, device, a) as visit, framework.scope(a):
        with requesting("factoring", framework.place(a, visit.device), threads, progress) as request:
            if is_sparse(a, storage):
                try:
                    sparse, form = sparse_matrix(a)
                    found = _native.slogdet_sparse(sparse, request, storage)
                except SingularError:  # It has fewer entries than rows.
                    form, found = Form.of(framework, a, "a"), [(0, float("-inf"))]
            else:
                matrix, form = engine_matrix(framework, framework.adopt(a, a))
                found = _native.slogdet(framework.export(matrix), request)
        return as_arrays(found, form, framework, a)
