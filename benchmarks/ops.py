"""Usage: ops.py PROGRAM. Runs the program of ops.cpp, and times the same ops in PyTorch."""

import subprocess
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

# spool's time over PyTorch's may be at most this, or else 2.
LIMITS = {"graph_attention": 1}


def given(*shape: int) -> Tensor:
    return (0.1 + 0.8 * torch.rand(shape)).requires_grad_()


x, y, image, volume = (
    given(256, 1024),
    given(256, 1024),
    given(8, 16, 32, 32),
    given(2, 8, 16, 16, 16),
)
signal, kernel, prime = given(4, 32, 1024), given(32, 1024), given(128, 1009)
nodes, left, right = given(5000, 4, 16), given(4, 16), given(4, 16)
start, end = torch.randint(5000, (2, 50_000))
places, points, table = (
    torch.randint(256, (256, 1024)),
    given(512, 64),
    torch.rand(1000).sort().values,
)
grid, cubes, frames, labels = (
    given(8, 32, 32, 2),
    given(8, 8, 3, 3, 3),
    given(100, 32, 30),
    torch.randint(1, 30, (32, 20)),
)
square, vectors, small = given(64, 64), given(50_000, 3), given(16, 16)
factor = (square.detach().tril() + 8 * torch.eye(64)).requires_grad_()
LEAVES = [
    value for value in list(globals().values()) if torch.is_tensor(value) and value.requires_grad
]


def graph_attention() -> Tensor:
    scores = F.leaky_relu(
        (nodes * left).sum(-1).index_select(0, start)
        + (nodes * right).sum(-1).index_select(0, end),
        0.2,
    )
    top = torch.full((5000, 4), -torch.inf).scatter_reduce(
        0, end[:, None].expand(-1, 4), scores.detach(), "amax"
    )
    weights = (scores - top.index_select(0, end)).exp()
    shares = weights / torch.zeros(5000, 4).index_add(0, end, weights).index_select(0, end)
    return torch.zeros_like(nodes).index_add(
        0, end, shares[..., None] * nodes.index_select(0, start)
    )


OPS: dict[str, Callable[[], Tensor]] = {
    "fft_convolution": lambda: torch.fft.irfft(
        torch.fft.rfft(signal, 2048) * torch.fft.rfft(kernel, 2048)
    )[..., :1024],
    "fft_of_a_prime": lambda: torch.fft.rfft(prime).real,
    "graph_attention": graph_attention,
    "scatter": lambda: x.scatter(0, places, y),
    "scatter_reduce": lambda: x.scatter_reduce(0, places, y, "amax"),
    "cdist": lambda: torch.cdist(points, points + 1),
    "cosine_similarity": lambda: F.cosine_similarity(x, y),
    "searchsorted": lambda: torch.searchsorted(table, x),
    "interpolate_nearest": lambda: F.interpolate(image, scale_factor=2),
    "interpolate_bilinear": lambda: F.interpolate(image, scale_factor=2, mode="bilinear"),
    "grid_sample": lambda: F.grid_sample(image, grid, align_corners=False),
    "adaptive_avg_pool2d": lambda: F.adaptive_avg_pool2d(image, 7),
    "adaptive_max_pool2d": lambda: F.adaptive_max_pool2d(image, 7),
    "pad": lambda: F.pad(image, (2, 2, 2, 2), "reflect"),
    "unfold": lambda: x.unfold(1, 16, 8),
    "pixel_shuffle": lambda: F.pixel_shuffle(image, 2),
    "conv3d": lambda: F.conv3d(volume, cubes, padding=1),
    "conv_transpose3d": lambda: F.conv_transpose3d(volume, cubes),
    "max_pool3d": lambda: F.max_pool3d(volume, 2),
    "avg_pool3d": lambda: F.avg_pool3d(volume, 2),
    "ctc_loss": lambda: F.ctc_loss(frames.log_softmax(-1), labels, (100,) * 32, (20,) * 32),
    "logcumsumexp": lambda: x.logcumsumexp(1),
    "cummax": lambda: x.cummax(1).values,
    "median": lambda: x.median(1).values,
    "quantile": lambda: x.quantile(0.3, 1),
    "matrix_exp": square.matrix_exp,
    "cholesky_solve": lambda: square.cholesky_solve(factor),
    "kron": lambda: square.kron(small),
    "cross": lambda: torch.linalg.cross(vectors, vectors + 1),
    "asinh": x.asinh,
    "erfinv": x.erfinv,
    "log2": x.log2,
    "hypot": lambda: x.hypot(y),
    "xlogy": lambda: x.xlogy(y),
    "remainder": lambda: x % y,
    "gamma_rsample": lambda: torch.distributions.Gamma(4 * points, 1.0).rsample(),
}


def fastest_microseconds(op: Callable[[], Tensor]) -> float:
    seed = torch.randn(op().shape)
    times: list[float] = []
    while len(times) < 6 or sum(times) < 0.4:
        before = time.perf_counter()
        if (result := op()).requires_grad:
            torch.autograd.grad(result, LEAVES, seed, allow_unused=True)
        times.append(time.perf_counter() - before)
    return 1e6 * min(times)


def main() -> None:
    torch.set_num_threads(1)
    lines = subprocess.run([sys.argv[1]], check=True, capture_output=True, text=True).stdout
    print("| op | spool, µs | PyTorch, µs | spool's time over PyTorch's |\n|---|--:|--:|--:|")
    for name, figure in map(str.split, lines.splitlines()):
        ours, peer = float(figure), fastest_microseconds(OPS[name])
        verdict = "" if ours <= LIMITS.get(name, 2) * peer else ", missed"
        print(f"| `{name}` | {ours:,.0f} | {peer:,.0f} | {ours / peer:.2f}{verdict} |", flush=True)


if __name__ == "__main__":
    main()
