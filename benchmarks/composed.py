"""Usage: composed.py eager|compile|jax THREADS NAME... The layers of composed.cpp, for the peers."""

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from timing import fastest_microseconds

PEER, THREADS = sys.argv[1], int(sys.argv[2])
# XLA makes a thread for each core that it may use, so this comes before JAX starts.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])

import numpy as np

# What is used here has the same name in both.
xp = importlib.import_module("jax.numpy" if PEER == "jax" else "torch")
special = importlib.import_module("jax.nn") if PEER == "jax" else xp
logsigmoid = special.log_sigmoid if PEER == "jax" else xp.nn.functional.logsigmoid
sigmoid = special.sigmoid

T = Any
# A loss, the inputs that get its gradients, and its other arguments.
Layer = tuple[Callable[..., T], list[T], list[T]]
generator = np.random.default_rng(0)


def normal(*shapes: tuple[int, ...]) -> list[T]:
    return [generator.standard_normal(shape, np.float32) for shape in shapes]


def row_sums(x: T) -> T:
    return xp.sum(x, axis=-1, keepdims=True)


def means(x: T, axes: int | tuple[int, ...] = -1) -> T:
    return xp.mean(x, axis=axes, keepdims=True)


def logsumexp(x: T, axis: int = -1) -> T:
    return special.logsumexp(x, axis=axis, keepdims=True)


def mean_square(x: T) -> T:
    return xp.mean(xp.square(x))


def activation() -> Layer:
    def loss(x: T, bias: T, target: T) -> T:
        z = x + bias
        y = 0.5 * z * (1 + xp.tanh(0.7978845608 * (z + 0.044715 * z * z * z)))
        return mean_square(y - target)

    return loss, normal((1024, 4096), (4096,)), normal((1024, 4096))


def own_norm() -> Layer:
    def loss(x: T, gain: T, shift: T, target: T) -> T:
        centred = x - means(x)
        z = centred / xp.sqrt(means(xp.square(centred)) + 1e-5) * (1 + gain) + shift
        return mean_square(z * sigmoid(z) - target)

    return loss, normal((4096, 1024), (1024,), (1024,)), normal((4096, 1024))


def focal() -> Layer:
    def loss(logits: T, labels: T) -> T:
        p = sigmoid(logits)
        entropy = xp.clip(logits, 0, None) - logits * labels + xp.log1p(xp.exp(-xp.abs(logits)))
        missed = 1 - (p * labels + (1 - p) * (1 - labels))
        return xp.mean((0.25 * labels + 0.75 * (1 - labels)) * xp.square(missed) * entropy)

    logits, noise = normal((50_000, 80), (50_000, 80))
    return loss, [logits], [np.float32(noise > 2)]


def pairwise() -> Layer:
    def loss(a: T, b: T) -> T:
        return xp.mean(1 / (1 + xp.sum(xp.square(a[:, None] - b[None]), axis=-1)))

    return loss, normal((1024, 16), (1024, 16)), []


def sinkhorn() -> Layer:
    def loss(cost: T) -> T:
        f, g = cost[:, :1] * 0, cost[:1] * 0
        for _ in range(10):
            f = -0.1 * logsumexp((g - cost) / 0.1, 1)
            g = -0.1 * logsumexp((f - cost) / 0.1, 0)
        return xp.sum(xp.exp((f + g - cost) / 0.1) * cost)

    return loss, [abs(x) for x in normal((512, 512))], []


def own_attention() -> Layer:
    def loss(q: T, k: T, v: T, slopes: T, distances: T) -> T:
        scores = 30 * xp.tanh(q @ xp.swapaxes(k, -1, -2) / 240) - slopes * distances
        weights = xp.exp(scores - xp.amax(scores, axis=-1, keepdims=True))
        return mean_square(weights / row_sums(weights) @ v)

    return loss, normal(*[(8, 512, 64)] * 3, (8, 1, 1)), [abs(x) for x in normal((512, 512))]


def swiglu() -> Layer:
    def loss(x: T, gain: T, gate: T, up: T, down: T) -> T:
        h = x * (means(xp.square(x)) + 1e-6) ** -0.5 * gain
        g = h @ gate / 8
        return mean_square(x + (g * sigmoid(g) * (h @ up)) @ down / 128)

    return loss, normal((8192, 64), (64,), (64, 256), (64, 256), (256, 64)), []


def dynamic_tanh() -> Layer:
    def loss(x: T, alpha: T, gain: T, shift: T) -> T:
        return mean_square(gain * xp.tanh(alpha * x) + shift)

    return loss, normal((32, 197, 768), (1,), (768,), (768,)), []


def response_norm() -> Layer:
    def loss(x: T, gain: T, shift: T) -> T:
        energy = xp.sqrt(xp.sum(xp.square(x), axis=(1, 2), keepdims=True))
        return mean_square(gain * (x * (energy / (means(energy) + 1e-6))) + shift + x)

    return loss, normal((16, 28, 28, 384), (384,), (384,)), []


def own_batch_norm() -> Layer:
    def loss(x: T, gain: T, shift: T) -> T:
        centred = x - means(x, (0, 2, 3))
        z = centred * (means(xp.square(centred), (0, 2, 3)) + 1e-5) ** -0.5 * gain + shift
        return mean_square(xp.where(z > 0, z, 0.1 * z))

    return loss, normal((64, 64, 30, 30), (64, 1, 1), (64, 1, 1)), []


def snake() -> Layer:
    def loss(x: T, log_rate: T) -> T:
        rate = xp.exp(log_rate)
        return mean_square(x + xp.square(xp.sin(rate * x)) / rate)

    return loss, normal((8, 96, 5000), (96, 1)), []


def rotary() -> Layer:
    def loss(x: T, angles: T, target: T) -> T:
        a, b, c, s = x[..., :32], x[..., 32:], xp.cos(angles), xp.sin(angles)
        return xp.mean(xp.concatenate([a * c - b * s, a * s + b * c], axis=-1) * target)

    return loss, normal((4, 16, 1000, 64)), normal((1000, 32), (4, 16, 1000, 64))


def mixture() -> Layer:
    def loss(centres: T, log_widths: T, logits: T, points: T) -> T:
        z = (points[:, None] - centres) * xp.exp(-log_widths)
        return -xp.mean(logsumexp(logits - xp.sum(0.5 * xp.square(z) + log_widths, axis=-1)))

    return loss, normal((24, 10), (24, 10), (24,)), normal((20_000, 10))


def shading() -> Layer:
    def loss(normals: T, albedo: T, light: T, target: T) -> T:
        unit = normals / xp.sqrt(row_sums(xp.square(normals)) + 1e-8)
        return xp.mean(xp.abs(sigmoid(albedo) * xp.clip(row_sums(unit * light), 0, None) - target))

    rows = (1_000_000, 3)
    return loss, normal(rows, rows, (3,)), [generator.random(rows, np.float32)]


def pair_loss() -> Layer:
    def loss(images: T, texts: T, temperature: T, bias: T, signs: T) -> T:
        return xp.mean(-logsigmoid(signs * (images @ texts.T * xp.exp(temperature - 2) + bias)))

    signs = [np.sign(x) for x in normal((2000, 2000))]
    return loss, normal((2000, 32), (2000, 32), (1,), (1,)), signs


def exponential_gates() -> Layer:
    def loss(i: T, f: T, z: T, o: T, cell: T, normalizer: T, level: T) -> T:
        following = xp.maximum(f + level, i)
        admit, keep = xp.exp(i - following), xp.exp(f + level - following)
        total = keep * xp.abs(normalizer) + admit
        return mean_square(sigmoid(o) * (keep * cell + admit * xp.tanh(z)) / total)

    return loss, normal(*[(600, 1024)] * 7), []


def radial_basis() -> Layer:
    def loss(x: T, heights: T, centres: T) -> T:
        bumps = xp.exp(-xp.square(2 * (x[..., None] - centres)))
        return mean_square(xp.sum(bumps * heights, axis=-1))

    return loss, normal((2048, 256), (256, 8)), [np.linspace(-2, 2, 8, dtype=np.float32)]


def particles() -> Layer:
    def loss(x: T) -> T:
        near = 1 / (xp.sum(xp.square(x[:, None] - x), axis=-1) + 0.5)
        sixth = near * near * near
        return xp.sum(sixth * (sixth - 1))

    return loss, normal((1500, 3)), []


def distillation() -> Layer:
    def loss(logits: T, teacher: T) -> T:
        capped = 30 * xp.tanh(logits / 30)
        ours, theirs = capped - logsumexp(capped), teacher - logsumexp(teacher)
        return xp.mean(row_sums(xp.exp(theirs) * (theirs - ours)))

    return loss, normal((100, 50_257)), normal((100, 50_257))


def step_of(loss: Callable[..., T], inputs: list[T], data: list[T]) -> Callable[[], object]:
    arrays = [xp.asarray(each) for each in inputs + data]
    if PEER == "jax":
        jax = importlib.import_module("jax")
        both = jax.jit(jax.value_and_grad(loss, tuple(range(len(inputs)))))
        return lambda: jax.block_until_ready(both(*arrays))
    xp.set_num_threads(THREADS)
    leaves = [each.requires_grad_() for each in arrays[: len(inputs)]]
    forward = xp.compile(loss) if PEER == "compile" else loss
    return lambda: xp.autograd.grad(forward(*arrays), leaves)


if __name__ == "__main__":
    for name in sys.argv[3:]:
        print(name, fastest_microseconds(step_of(*globals()[name]())))
