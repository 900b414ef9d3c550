"""Small random tensors for the cases."""

import math
import random

import torch

draws = random.Random()


def between(low, high, *shape):
    """Distinct multiples of a power of two, which f32 holds exactly, so that nothing ties."""
    count = math.prod(shape)
    unit = 2 ** math.ceil(math.log2(max(64, 4 * count / (high - low))))
    odd = range(round(low * unit) | 1, round(high * unit), 2)
    return torch.tensor(draws.sample(odd, count)).reshape(shape) / unit


def real(*shape):
    return between(-2, 2, *shape)


def positive(*shape):
    return between(0.125, 0.875, *shape)


def ids(bound, *shape):
    return torch.tensor([draws.randrange(bound) for _ in range(math.prod(shape))]).reshape(shape)


def mask(*shape):
    return real(*shape) > 0


def regular(size):
    return real(size, size) / 2 + 3 * torch.eye(size)


def definite(size):
    root = regular(size)
    return root + root.T
