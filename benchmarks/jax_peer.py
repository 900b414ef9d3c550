"""Usage: jax_peer.py THREADS NAME. The workloads of transforms.cpp, each compiled whole by JAX."""

import math
import os
import sys
import time
from collections.abc import Callable
from itertools import pairwise

# XLA makes a thread for each core that it may use, so this comes before JAX starts.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])

import jax
import jax.numpy as jnp

Layers = list[tuple[jax.Array, jax.Array]]


def normal(*shape: int) -> jax.Array:
    return jax.random.normal(jax.random.key(sum(shape)), shape)


def network(*widths: int) -> Layers:
    return [(normal(a, b) / math.sqrt(a), normal(b)) for a, b in pairwise(widths)]


def forward(layers: Layers, x: jax.Array) -> jax.Array:
    for depth, (weight, bias) in enumerate(layers):
        x = (jnp.tanh(x) if depth > 0 else x) @ weight + bias
    return x


def per_sample() -> Callable[[], object]:
    def loss(layers: Layers, x: jax.Array, label: jax.Array) -> jax.Array:
        return -jax.nn.log_softmax(forward(layers, x))[label]

    gradients = jax.jit(jax.vmap(jax.grad(loss), in_axes=(None, 0, 0)))
    layers, xs, labels = network(32, 64, 64, 10), normal(128, 32), jnp.arange(128) % 10
    return lambda: gradients(layers, xs, labels)


def hessian() -> Callable[[], object]:
    second = jax.jit(jax.hessian(lambda layers, x: forward(layers, x)[0], argnums=1))
    layers, x = network(128, 64, 64, 1), normal(128)
    return lambda: second(layers, x)


def microseconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(step())
    return 1e6 * (time.perf_counter() - start)


def main() -> None:
    """As timing.hpp does: the fastest step in 400 ms, after two that compile and warm up."""
    name = sys.argv[2]
    step = {"per_sample": per_sample, "hessian": hessian}[name]()
    microseconds(step)
    microseconds(step)
    times: list[float] = []
    while len(times) < 4 or sum(times) < 400_000:
        times.append(microseconds(step))
    print(name, min(times))


if __name__ == "__main__":
    main()
