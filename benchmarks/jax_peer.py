"""Usage: jax_peer.py THREADS NAME. Some of the workloads, each compiled whole by JAX."""

import math
import os
import sys
from collections.abc import Callable
from itertools import pairwise

from timing import fastest_microseconds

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


def stencil() -> Callable[[], object]:
    def loss(rate: jax.Array, start: jax.Array) -> jax.Array:
        def step(u: jax.Array, _: None) -> tuple[jax.Array, None]:
            around = sum(jnp.roll(u, shift, axis) for axis in (0, 1) for shift in (1, -1))
            return u + rate * (around - 4 * u) + 0.1 * u * (1 - u) * (u - 0.3), None

        return jnp.sum(jnp.square(jax.lax.scan(step, start, length=50)[0]))

    gradient = jax.jit(jax.grad(loss))
    rate, start = jax.random.uniform(jax.random.key(0), (2, 192, 192))
    rate *= 0.2
    return lambda: gradient(rate, start)


def main() -> None:
    name = sys.argv[2]
    step = {"per_sample": per_sample, "hessian": hessian, "stencil": stencil}[name]()
    print(name, fastest_microseconds(lambda: jax.block_until_ready(step())))


if __name__ == "__main__":
    main()
