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


def laplacian() -> Callable[[], object]:
    def at(layers: Layers, x: jax.Array) -> jax.Array:
        _, curve = jax.linearize(jax.grad(lambda point: forward(layers, point)[0]), x)
        return jnp.trace(jax.vmap(curve)(jnp.eye(x.size)))

    def loss(layers: Layers, points: jax.Array, source: jax.Array) -> jax.Array:
        return jnp.mean(jnp.square(jax.vmap(at, in_axes=(None, 0))(layers, points) - source))

    @jax.jit  # type: ignore[untyped-decorator]
    def step(layers: Layers, points: jax.Array, source: jax.Array) -> object:
        gradients = jax.grad(loss)(layers, points, source)
        return jax.tree.map(lambda weight, slope: weight - 1e-6 * slope, layers, gradients)

    layers, points, source = network(50, 128, 128, 1), normal(256, 50), normal(256)
    return lambda: step(layers, points, source)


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
    step = {make.__name__: make for make in (per_sample, hessian, laplacian, stencil)}[name]()
    print(name, fastest_microseconds(lambda: jax.block_until_ready(step())))


if __name__ == "__main__":
    main()
