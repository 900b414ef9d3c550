"""A case or more for each op."""

import math

import torch
from inputs import definite, ids, mask, positive, real, regular
from results import results
from torch import linalg
from torch.nn import functional as F


def each(names):
    return names.split()


def op(name, call=None, constant=(), **args):
    """By default `call` is PyTorch's function of that name, which then takes `args` by theirs."""
    homes = (F, torch, linalg, torch.special)
    call = call or next(getattr(home, name) for home in homes if hasattr(home, name))
    return {"op": name, **results(call, args, constant=constant)}


def in_order(function):
    return lambda **args: function(*args.values())


def batch_norm(running_mean=None, running_var=None, **args):
    given = {"running_mean": running_mean, "running_var": running_var}
    return F.batch_norm(**args, **given, training=running_mean is None)


def rotary_embedding(input, offset, base, pairing):
    """As a product of complex numbers, which is how RoFormer's paper defines it."""
    time, width = input.shape[-2:]
    axis = -2 if pairing == "halves" else -1
    pairs = torch.complex(*input.unflatten(-1, (2, -1) if axis == -2 else (-1, 2)).unbind(axis))
    angles = torch.outer(offset + torch.arange(time), base ** (-torch.arange(0, width, 2) / width))
    turned = pairs * torch.exp(1j * angles)
    return torch.stack([turned.real, turned.imag], axis).flatten(-2)


def pointwise_ops():
    # Nineteen elements are a whole vector and a tail at any width.
    for name in each(
        "abs atan ceil cos cosh erf erfc exp expm1 floor gelu logsigmoid mish neg reciprocal relu "
        "round sigmoid sign silu sin sinh softplus square tanh"
    ):
        yield op(name, input=real(19))
    for name in each("acos asin digamma lgamma log log1p rsqrt sqrt tan"):
        yield op(name, input=positive(19))
    yield op("gelu_tanh", lambda input: F.gelu(input, approximate="tanh"), input=real(19))
    yield op("polygamma", in_order(torch.polygamma), n=2, input=positive(5))
    yield op("elu", input=real(19), alpha=0.5)
    yield op("leaky_relu", input=real(19), negative_slope=0.25)
    # spool's random numbers are its own, so only the certain cases can be recorded.
    yield op("dropout", input=real(5), p=0.5, training=False)
    yield op("dropout", input=real(5), p=1.0, training=True)
    yield op("to", lambda input, dtype: input.long(), input=3 * real(9), dtype="i64")
    yield op("to", lambda input, dtype: input.bool(), input=ids(2, 9) * real(9), dtype="bool")
    for name in each("add atan2 div logaddexp maximum minimum mul sub"):
        yield op(name, input=real(3, 6), other=real(6))
    yield op("pow", in_order(torch.pow), input=positive(3, 6), other=real(3, 1))
    yield op("pow", in_order(torch.pow), input=real(5), other=3)
    yield op("clamp", input=real(19), min=-0.5, max=1.0)
    yield op("clamp_min", input=real(19), min=-0.5)
    yield op("clamp_max", input=real(19), max=0.5)


def logical_ops():
    for name in each("eq ge gt le lt ne"):
        yield op(name, input=torch.arange(3.0)[:, None], other=torch.arange(3.0))
    both = torch.tensor([False, True])
    for name in each("logical_and logical_or logical_xor"):
        yield op(name, input=both[:, None], other=both)
    yield op("logical_not", input=both)
    for name in each("isfinite isinf isnan"):
        yield op(name, input=torch.tensor([0, 1, math.inf, -math.inf, math.nan]))
    for name in ("any", "all"):
        yield op(name, input=torch.cartesian_prod(both, both), dim=1)
    yield op("where", condition=mask(3, 4), input=real(3, 4), other=real(4))
    yield op("masked_fill", input=real(3, 4), mask=mask(3, 4), value=7.0)


def reducing_ops():
    for name in each("amax amin argmax argmin logsumexp mean prod std sum var"):
        yield op(name, input=real(3, 4), dim=0)
        yield op(name, input=real(2, 19), dim=1, keepdim=True)
    for name in each("cumprod cumsum log_softmax softmax sort"):
        yield op(name, input=real(3, 4), dim=0)
        yield op(name, input=real(19), dim=0)
    yield op("var", input=real(7), correction=0)
    yield op("topk", input=real(2, 6), k=3)
    for order in (1, 2, 3.5):
        yield op("vector_norm", in_order(linalg.vector_norm), input=real(2, 5), ord=order, dim=1)
    yield op("normalize", lambda input: F.layer_norm(input, [19]), input=real(2, 19))
    yield op(
        "layer_norm",
        input=real(2, 2, 3),
        normalized_shape=[2, 3],
        weight=real(2, 3),
        bias=real(2, 3),
        eps=0.125,
    )
    yield op("rms_norm", input=real(2, 5), normalized_shape=[5], weight=real(5), eps=0.125)
    yield op(
        "group_norm", input=real(2, 4, 3), num_groups=2, weight=real(4), bias=real(4), eps=0.125
    )
    affine = {"input": real(2, 3, 2), "weight": real(3), "bias": real(3), "eps": 0.125}
    yield op("batch_norm", batch_norm, **affine)
    given = {"running_mean": real(3), "running_var": positive(3)}
    yield op("batch_norm", batch_norm, tuple(given), **affine, **given)


def with_slice(input, start, end, value):
    result = input.clone()
    result[start:end] = value
    return result


def rearranging_ops():
    yield op("reshape", input=real(2, 6), shape=[3, -1])
    yield op("flatten", input=real(2, 2, 3), start_dim=1)
    yield op("squeeze", input=real(1, 3, 1), dim=2)
    yield op("unsqueeze", input=real(2, 3), dim=1)
    yield op("broadcast_to", in_order(torch.broadcast_to), input=real(3, 1), shape=[2, 3, 2])
    yield op("permute", input=real(2, 3, 2), dims=[2, 0, 1])
    yield op("transpose", input=real(2, 3, 2), dim0=0, dim1=1)
    yield op("select", input=real(3, 4), dim=1, index=-1)
    yield op(
        "slice", in_order(torch.ops.aten.slice), input=real(2, 7), dim=1, start=1, end=6, step=2
    )
    yield op("diagonal", input=real(3, 4), offset=1)
    yield op("diag_embed", input=real(3), offset=-1)
    yield op("cat", tensors=[real(2, 1), real(2, 3)], dim=1)
    yield op("stack", tensors=[real(3), real(3)], dim=1)
    yield op("unbind", input=real(3, 2), dim=1)
    yield op("split", in_order(torch.split), input=real(2, 5), sizes=[1, 4], dim=1)
    yield op("chunk", input=real(2, 5), chunks=2, dim=1)
    yield op("pad", input=real(2, 3), pad=[1, -1, 0, 2], value=3.0)
    yield op("roll", input=real(3, 4), shifts=[1, -1], dims=[0, 1])
    yield op("tile", input=real(2, 2), dims=[2, 3])
    yield op("flip", input=real(2, 3), dims=[1])
    yield op("tril", input=real(3, 4), diagonal=1)
    yield op("triu", input=real(3, 4), diagonal=-1)
    yield op("index_select", input=real(2, 4), dim=1, index=ids(4, 5))
    yield op("index_add", input=real(3, 2), dim=0, index=ids(3, 4), source=real(4, 2), alpha=2)
    yield op("gather", input=real(3, 4), dim=1, index=ids(4, 3, 2))
    yield op("scatter_add", input=real(3, 2), dim=0, index=ids(3, 4, 2), src=real(4, 2))
    yield op(
        "embedding", in_order(F.embedding), indices=ids(3, 2, 4), weight=real(3, 2), padding_idx=1
    )
    yield op("one_hot", in_order(F.one_hot), input=ids(4, 5), num_classes=4)
    yield op("repeat_interleave", input=real(3, 2), repeats=torch.tensor([2, 0, 1]), dim=0)
    yield op("masked_select", input=real(3, 4), mask=mask(4))
    yield op("with_slice", with_slice, input=real(4, 3), start=1, end=3, value=real(3))


def signed(vectors, axis):
    """Each vector, whose sign is arbitrary, times its own first element."""
    return vectors * vectors.narrow(axis, 0, 1)


def eigh(A):
    values, vectors = linalg.eigh(A)
    return values, signed(vectors, -2)


def svd(A):
    u, s, vh = linalg.svd(A, full_matrices=False)
    return signed(u, -2), s, vh * u[0, :, None]


def matrix_ops():
    yield op("matmul", input=real(2, 2, 3), other=real(3, 4))
    yield op("matmul", input=real(2, 2, 3), other=real(2, 3, 2))
    yield op("matmul", input=real(3), other=real(3, 17))
    yield op("linear", input=real(2, 3), weight=real(4, 3), bias=real(4))
    yield op("linear", input=real(17), weight=real(18, 17), bias=real(18), constant=["weight"])
    yield op("outer", in_order(torch.outer), input=real(3), other=real(4))
    yield op(
        "einsum",
        in_order(torch.einsum),
        equation="ii,ij,kj->k",
        tensors=[real(2, 2), real(2, 3), real(4, 3)],
    )
    attention = {"query": real(2, 3, 4), "key": real(2, 3, 4), "value": real(2, 3, 2)}
    yield op("scaled_dot_product_attention", **attention, is_causal=True)
    yield op("scaled_dot_product_attention", **attention, attn_mask=real(3, 3), scale=0.25)
    yield op(
        "scaled_dot_product_attention",
        lambda **args: F.scaled_dot_product_attention(**args, enable_gqa=True),
        **attention | {"query": real(4, 2, 4)},
    )
    for pairing in ("halves", "neighbours"):
        turn = {"offset": 3, "base": 100.0, "pairing": pairing}
        yield op("rotary_embedding", rotary_embedding, input=real(2, 3, 6), **turn)
    for name in each("det inv qr slogdet svdvals"):
        yield op(name, in_order(getattr(linalg, name)), A=regular(3))
    for name in ("cholesky", "eigvalsh"):
        yield op(name, in_order(getattr(linalg, name)), A=definite(3))
    yield op("eigh", eigh, A=definite(3))
    yield op("svd", svd, A=real(4, 3))
    yield op("pinv", in_order(linalg.pinv), A=regular(3)[:2].clone())
    yield op("solve", in_order(linalg.solve), A=regular(3), B=real(3, 2))
    yield op(
        "solve_triangular",
        lambda A, B, upper: linalg.solve_triangular(A, B, upper=upper),
        A=regular(3),
        B=real(3, 2),
        upper=True,
    )
    yield op(
        "lstsq", lambda A, B: linalg.lstsq(A, B).solution, A=regular(4)[:, :2].clone(), B=real(4, 2)
    )


def loss_ops():
    for name in ("l1_loss", "mse_loss"):
        yield op(name, input=real(2, 3), target=real(2, 3))
    yield op("huber_loss", input=real(2, 4), target=real(2, 4), delta=0.75, reduction="sum")
    yield op("cross_entropy", input=real(3, 19), target=ids(19, 3))
    yield op("cross_entropy", input=real(3, 4), target=positive(3, 4), label_smoothing=0.25)
    yield op(
        "nll_loss",
        input=real(5, 3),
        target=ids(3, 5),
        weight=positive(3),
        ignore_index=1,
        constant=["weight"],
    )
    yield op(
        "binary_cross_entropy_with_logits",
        input=real(2, 3),
        target=positive(2, 3),
        pos_weight=positive(3),
        constant=["pos_weight"],
    )
    yield op("kl_div", input=real(2, 3), target=positive(2, 3), reduction="batchmean")


def window_ops():
    yield op(
        "conv1d", input=real(2, 2, 6), weight=real(3, 2, 2), bias=real(3), padding=1, dilation=2
    )
    yield op(
        "conv2d",
        input=real(1, 4, 4, 5),
        weight=real(2, 2, 2, 3),
        bias=real(2),
        stride=[1, 2],
        padding=[1, 0],
        groups=2,
    )
    yield op(
        "conv_transpose1d",
        input=real(1, 2, 4),
        weight=real(2, 3, 3),
        bias=real(3),
        stride=2,
        padding=1,
        output_padding=1,
    )
    yield op(
        "conv_transpose2d",
        input=real(1, 2, 2, 3),
        weight=real(2, 1, 3, 2),
        stride=[2, 1],
        padding=[1, 0],
    )
    for name in ("max_pool1d", "avg_pool1d"):
        yield op(name, input=real(1, 2, 8), kernel_size=3, stride=2, padding=1, ceil_mode=True)
    for name in ("max_pool2d", "avg_pool2d"):
        yield op(name, input=real(1, 2, 4, 5), kernel_size=[2, 3], stride=[2, 1], padding=[0, 1])


FAMILIES = [
    pointwise_ops,
    logical_ops,
    reducing_ops,
    rearranging_ops,
    matrix_ops,
    loss_ops,
    window_ops,
]
