"""A case or more for sparse matrices, solvers, scans, grids and functions of weights."""

import numpy as np
import torch
from inputs import definite, ids, positive, real, regular
from ops import in_order, op
from scipy import integrate, optimize
from torch import linalg
from torch.nn import functional as F
from torch.nn.utils import parametrizations


def entries(height, width):
    """Some places are repeated, and the diagonal is large."""
    line = torch.arange(min(height, width))
    return {
        "rows": torch.cat([ids(height, 7), line]),
        "columns": torch.cat([ids(width, 7), line]),
        "values": torch.cat([real(7), 9 + real(len(line))]),
        "shape": [height, width],
    }


def on_sparse(function):
    def call(rows, columns, values, shape, **others):
        matrix = torch.sparse_coo_tensor(
            torch.stack([rows, columns]), values, shape, check_invariants=True
        )
        return function(matrix.coalesce(), *others.values())

    return call


def sparse_ops():
    yield op("to_dense", on_sparse(lambda a: a.to_dense()), **entries(4, 3))
    yield op("sparse_transpose", on_sparse(lambda a: a.t().to_dense()), **entries(4, 3))
    yield op("sparse_matmul", on_sparse(torch.sparse.mm), **entries(4, 3), other=real(3, 19))
    yield op(
        "sparse_softmax", on_sparse(lambda a: torch.sparse.softmax(a, 1).values()), **entries(4, 3)
    )
    yield op(
        "sampled_matmul",
        on_sparse(lambda a, x, y: (x @ y)[tuple(a.indices())]),
        constant=["values"],
        **entries(4, 3),
        x=real(4, 19),
        y=real(19, 3),
    )
    yield op(
        "sparse_solve",
        on_sparse(lambda a, b: linalg.solve(a.to_dense(), b)),
        **entries(5, 5),
        other=real(5, 2),
    )


def sorted_eig(input):
    """In spool's order, and with its signs."""
    values, vectors = linalg.eig(input)
    order = torch.from_numpy(np.argsort(values.detach().numpy()))
    values, vectors = values[order], vectors[:, order]
    anchors = vectors.gather(0, vectors.abs().argmax(0, keepdim=True))
    return values, vectors * anchors.sgn().conj()


def with_weight(change):
    def call(input, weight):
        layer = torch.nn.Linear(*reversed(weight.shape), bias=False)
        layer.weight.data = weight.detach()
        return change(layer)(input)

    return call


def by_scipy(function):
    def call(**args):
        return torch.from_numpy(function(**{name: x.numpy() for name, x in args.items()}))

    return call


def van_der_pol(start, times):
    return integrate.solve_ivp(
        lambda t, y: [y[1], (1 - y[0] ** 2) * y[1] - y[0] + np.sin(t)],
        (times[0], times[-1]),
        start,
        "DOP853",
        times,
        rtol=1e-13,
        atol=1e-14,
    ).y.T.copy()


def fixed_point(matrix, drive):
    return optimize.fixed_point(lambda z: np.tanh(matrix @ z + drive), 0 * drive, xtol=1e-14)


def find_root(matrix, drive):
    return optimize.root(lambda z: matrix @ z + z**3 - drive, 0 * drive, tol=1e-14).x


def equation_ops():
    yield op("nonzero", input=ids(2, 2, 3, 4) * real(2, 3, 4))
    yield op("unique", in_order(torch.unique), input=ids(6, 3, 4))
    yield op(
        "unique_all",
        lambda input: torch.unique(input, return_inverse=True, return_counts=True),
        constant=["input"],
        input=ids(6, 3, 4) / 2,
    )
    yield op("bincount", input=ids(6, 9), minlength=8)
    yield op("bincount", constant=["weights"], input=ids(6, 9), weights=real(9))
    yield op("floor_divide", constant=["input", "other"], input=5 * real(19), other=real(19))
    yield op("floor_divide", input=ids(20, 19) - 10, other=2 * ids(4, 19) - 3)
    for indexing in ("ij", "xy"):
        yield op(
            "meshgrid",
            lambda tensors, indexing: torch.meshgrid(tensors, indexing=indexing),
            tensors=[real(2), real(3), real(1)],
            indexing=indexing,
        )
    yield op("trace", input=real(3, 4))
    yield op("affine_grid", theta=real(2, 2, 3), size=[2, 1, 3, 4], align_corners=False)
    yield op("affine_grid", theta=real(1, 3, 4), size=[1, 2, 2, 3, 2], align_corners=True)
    yield op("eig", sorted_eig, input=real(5, 5))
    yield op("eigvals", lambda input: sorted_eig(input)[0], input=real(4, 4))
    yield op(
        "lu_factor",
        lambda input: (linalg.lu_factor(input).LU, linalg.lu_factor(input).pivots.long()),
        input=real(2, 4, 4),
    )
    yield op(
        "lu_solve",
        lambda input, pivots, other: linalg.lu_solve(input, pivots.int(), other),
        input=regular(3),
        pivots=torch.tensor([3, 3, 3]),
        other=real(2, 3, 2),
    )
    yield op("product_scan", lambda input: input.cumprod(1), input=real(2, 11))
    yield op(
        "weight_norm",
        with_weight(parametrizations.weight_norm),
        constant=["input", "weight"],
        input=real(2, 4),
        weight=real(3, 4),
    )
    yield op(
        "spectral_norm",
        lambda input, weight: F.linear(input, weight / linalg.matrix_norm(weight, 2)),
        input=real(2, 4),
        weight=positive(3, 4),
    )
    yield op("cg", in_order(linalg.solve), constant=["matrix"], matrix=definite(4), drive=real(4))
    fixed = ["start", "times", "matrix", "drive"]
    yield op("odeint", by_scipy(van_der_pol), fixed, start=real(2), times=torch.arange(4.0))
    yield op("fixed_point", by_scipy(fixed_point), fixed, matrix=real(3, 3) / 8, drive=real(3))
    yield op("find_root", by_scipy(find_root), fixed, matrix=regular(3), drive=9 * real(3))


EQUATION_FAMILIES = [sparse_ops, equation_ops]
