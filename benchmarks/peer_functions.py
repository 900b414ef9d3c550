"""What the cases of ops/ need that is no single call in PyTorch or SciPy."""

from typing import Any

import numpy as np
import pandas
import scipy.sparse
import scipy.sparse.linalg
import torch
from PIL import Image
from torch import Tensor


def with_each_row(x: Tensor, row: Tensor) -> Tensor:
    x = x.clone()
    for k in range(len(x)):
        x[k] = row
    return x


def segment_softmax(x: Tensor, segments: Tensor, count: int) -> Tensor:
    places = segments[:, None].expand_as(x)
    top = x.new_full((count, x.shape[1]), -torch.inf).scatter_reduce(0, places, x.detach(), "amax")
    weights = (x - top.index_select(0, segments)).exp()
    return weights / torch.zeros_like(top).index_add(0, segments, weights).index_select(0, segments)


def rotary_embedding(x: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    rates = 10_000 ** (-torch.arange(a.shape[-1]) / a.shape[-1])
    angles = torch.arange(x.shape[-2])[:, None] * rates
    cosine, sine = angles.cos(), angles.sin()
    return torch.cat([a * cosine - b * sine, b * cosine + a * sine], -1)


def weights_like(x: Tensor) -> list[Tensor]:
    weights = [x.clone().requires_grad_() for _ in range(8)]
    for weight in weights:
        weight.grad = x.clone()
    return weights


def quartic_by_lbfgs(x: Tensor) -> None:
    weight = x.clone().requires_grad_()

    def loss() -> Tensor:
        value = weight.square().square().sum()
        (weight.grad,) = torch.autograd.grad(value, weight)
        return value

    torch.optim.LBFGS([weight], max_iter=10, line_search_fn="strong_wolfe").step(loss)


def graph_of(places: Tensor, nodes: int) -> Tensor:
    return torch.sparse_coo_tensor(places, torch.ones(places.shape[1]), (nodes, nodes)).coalesce()


def grid_equations(side: int, drift: float) -> Any:
    line = scipy.sparse.diags([-1.0 - drift, 2.0, -1.0 + drift], [-1, 0, 1], (side, side))
    return scipy.sparse.kronsum(line, line, "csc")


class SparseSolve(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, matrix: Any, b: Tensor) -> Tensor:
        context.factors = scipy.sparse.linalg.splu(matrix)
        return torch.from_numpy(context.factors.solve(b.detach().numpy()))

    @staticmethod
    def backward(context: Any, dx: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.factors.solve(dx.numpy(), "T"))


def recurrence(gain: Tensor, drive: Tensor) -> Tensor:
    """A plain loop, since PyTorch's own scan is made for its compiler."""
    states = [drive[0]]
    for factor, term in zip(gain[1:], drive[1:]):
        states.append(torch.addcmul(term, factor, states[-1]))
    return torch.stack(states)


def write_sample(path: str, x: Tensor) -> None:
    if path.endswith(".pt"):
        torch.save({"x": x}, path)
    elif path.endswith(".csv"):
        pandas.DataFrame(x.numpy()).to_csv(path, index=False)
    else:
        pixels = x.mul(255).round().byte().permute(1, 2, 0).numpy()
        Image.fromarray(pixels).save(path, quality=95, subsampling=0)


def read_picture(path: str) -> Tensor:
    return torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1).contiguous() / 255
