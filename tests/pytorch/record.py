"""Records PyTorch's values and gradients for every op, layer and optimizer.

Usage: record.py FOLDER. docs/testing.md describes the cases that it writes.
"""

import json
import math
import random
import sys
from pathlib import Path

import torch
from torch import linalg, nn
from torch.nn import functional as F

torch.set_default_dtype(torch.float64)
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


def encoded(value):
    if isinstance(value, dict):
        return {name: encoded(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [encoded(item) for item in value]
    if not isinstance(value, torch.Tensor):
        return value
    data = value.flatten().tolist()
    if value.is_floating_point():
        data = [float(f"{x:.13g}") if math.isfinite(x) else str(x) for x in data]
    dtype = {torch.int64: "i64", torch.bool: "bool", torch.float64: "f64"}[value.dtype]
    return {"dtype": dtype, "shape": list(value.shape), "data": data}


def float_tensors(args):
    for name, value in args.items():
        if isinstance(value, list):
            yield from float_tensors({f"{name}.{i}": item for i, item in enumerate(value)})
        elif isinstance(value, torch.Tensor) and value.is_floating_point():
            yield name, value


def flattened(outputs):
    return [outputs] if torch.is_tensor(outputs) else [x for o in outputs for x in flattened(o)]


def results(call, args, parameters=(), constant=()):
    inputs = {name: x.requires_grad_() for name, x in float_tensors(args) if name not in constant}
    inputs |= dict(parameters)
    outputs = flattened(call(**args))
    found = {"f32": True, "args": args, "outputs": outputs}
    terms = [
        (torch.cos(1.0 + 7 * k + torch.arange(y.numel())) * y.flatten()).sum()
        for k, y in enumerate(outputs)
        if y.requires_grad
    ]
    if terms:
        grads = torch.autograd.grad(sum(terms), list(inputs.values()), materialize_grads=True)
        found["grads"] = dict(zip(inputs, grads))
    return found


def op(name, call=None, constant=(), **args):
    """By default `call` is PyTorch's function of that name, which then takes `args` by theirs."""
    homes = (F, torch, linalg, torch.special)
    call = call or next(getattr(home, name) for home in homes if hasattr(home, name))
    return {"op": name, **results(call, args, constant=constant)}


def in_order(function):
    return lambda **args: function(*args.values())


def pointwise_ops():
    # Nineteen elements are a whole vector and a tail at any width.
    for name in (
        "abs atan ceil cos cosh erf erfc exp expm1 floor gelu logsigmoid mish neg reciprocal relu "
        "round sigmoid sign silu sin sinh softplus square tanh"
    ).split():
        yield op(name, input=real(19))
    for name in "acos asin digamma lgamma log log1p rsqrt sqrt tan".split():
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
    for name in "add atan2 div logaddexp maximum minimum mul sub".split():
        yield op(name, input=real(3, 6), other=real(6))
    yield op("pow", in_order(torch.pow), input=positive(3, 6), other=real(3, 1))
    yield op("pow", in_order(torch.pow), input=real(5), other=3)
    yield op("clamp", input=real(19), min=-0.5, max=1.0)
    yield op("clamp_min", input=real(19), min=-0.5)
    yield op("clamp_max", input=real(19), max=0.5)


def logical_ops():
    for name in "eq ge gt le lt ne".split():
        yield op(name, input=torch.arange(3.0)[:, None], other=torch.arange(3.0))
    both = torch.tensor([False, True])
    for name in "logical_and logical_or logical_xor".split():
        yield op(name, input=both[:, None], other=both)
    yield op("logical_not", input=both)
    for name in "isfinite isinf isnan".split():
        yield op(name, input=torch.tensor([0, 1, math.inf, -math.inf, math.nan]))
    for name in ("any", "all"):
        yield op(name, input=torch.cartesian_prod(both, both), dim=1)
    yield op("where", condition=mask(3, 4), input=real(3, 4), other=real(4))
    yield op("masked_fill", input=real(3, 4), mask=mask(3, 4), value=7.0)


def reducing_ops():
    for name in "amax amin argmax argmin logsumexp mean prod std sum var".split():
        yield op(name, input=real(3, 4), dim=0)
        yield op(name, input=real(2, 19), dim=1, keepdim=True)
    for name in "cumprod cumsum log_softmax softmax sort".split():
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
    for name in "det inv qr slogdet svdvals".split():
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


class GeluLayer(nn.Linear):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.norm = nn.LayerNorm(out_features)

    def forward(self, input):
        return self.norm(F.gelu(super().forward(input)))


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Linear(width, width)

    def forward(self, input):
        return input + self.body(input)


def sequential(width):
    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))


OWN_MODULES = {
    "Affine": nn.Linear,
    "GeluLayer": GeluLayer,
    "Residual": Residual,
    "Sequential": sequential,
}


def module(name, config, train=False, **args):
    layer = (OWN_MODULES.get(name) or getattr(nn, name))(**config).train(train)
    state = {
        path: (positive(*x.shape) if "var" in path else real(*x.shape) / 2)
        if x.is_floating_point()
        else x.clone()
        for path, x in layer.state_dict().items()
    }
    layer.load_state_dict(state)

    def call(**given):
        if "c" in given:
            return layer(given["input"], (given["h"], given["c"]))
        if name == "MultiheadAttention":
            return layer(**given)[0]
        return layer(**given) if "src" in given else layer(*given.values())

    case = {"module": name, "config": config, "train": train, "state": state}
    case |= results(call, args, layer.named_parameters())
    return case | ({"state_after": layer.state_dict()} if train else {})


def modules():
    for name in ("Linear", "Affine", "GeluLayer"):
        yield module(name, {"in_features": 3, "out_features": 4}, input=real(2, 3))
    for name in ("Residual", "Sequential"):
        yield module(name, {"width": 3}, input=real(2, 3))
    yield module("Flatten", {}, input=real(2, 2, 3))
    yield module("Dropout", {"p": 0.5}, input=real(5))
    yield module("Dropout", {"p": 1.0}, train=True, input=real(5))
    yield module("Embedding", {"num_embeddings": 4, "embedding_dim": 3}, input=ids(4, 2, 3))
    for name in ("LayerNorm", "RMSNorm"):
        yield module(name, {"normalized_shape": 5, "eps": 0.125}, input=real(2, 5))
    yield module(
        "GroupNorm", {"num_groups": 2, "num_channels": 4, "eps": 0.125}, input=real(2, 4, 2)
    )
    for train in (False, True):
        config = {"num_features": 2, "eps": 0.125, "momentum": 0.25}
        yield module("BatchNorm1d", config, train, input=real(4, 2))
        yield module("BatchNorm2d", config, train, input=real(2, 2, 2, 2))
    window = {"kernel_size": 3, "stride": 2, "padding": 1}
    channels = window | {"in_channels": 2, "out_channels": 2}
    yield module("Conv1d", channels, input=real(1, 2, 6))
    yield module("Conv2d", channels, input=real(1, 2, 4, 3))
    yield module("ConvTranspose2d", channels | {"output_padding": 1}, input=real(1, 2, 2, 2))
    for kind in ("Max", "Avg"):
        yield module(f"{kind}Pool1d", window, input=real(1, 2, 6))
        yield module(f"{kind}Pool2d", window, input=real(1, 1, 4, 5))
    sizes = {"input_size": 2, "hidden_size": 3}
    for name in ("RNN", "GRU"):
        yield module(f"{name}Cell", sizes, input=real(2, 2), h=real(2, 3))
        yield module(name, sizes | {"bidirectional": True}, input=real(3, 2, 2), h=real(2, 2, 3))
    yield module("RNN", sizes | {"nonlinearity": "relu", "batch_first": True}, input=real(2, 3, 2))
    yield module("LSTMCell", sizes, input=real(2, 2), h=real(2, 3), c=real(2, 3))
    yield module(
        "LSTM",
        sizes | {"num_layers": 2, "proj_size": 2},
        input=real(3, 1, 2),
        h=real(2, 1, 2),
        c=real(2, 1, 3),
    )
    padding = torch.tensor([[False, False, True], [False, False, False]])
    yield module(
        "MultiheadAttention",
        {"embed_dim": 4, "num_heads": 2},
        query=real(2, 2, 4),
        key=real(3, 2, 4),
        value=real(3, 2, 4),
        key_padding_mask=padding,
    )
    block = {"d_model": 4, "nhead": 2, "dim_feedforward": 3}
    for options in ({}, {"norm_first": True, "activation": "gelu"}):
        yield module(
            "TransformerEncoderLayer",
            block | options,
            src=real(3, 2, 4),
            src_key_padding_mask=padding,
        )


def optimizer(name, **config):
    start, gradients = real(19), [real(19) for _ in range(3)]
    weight = nn.Parameter(start.clone())
    rule = getattr(torch.optim, name)([weight], **config)
    for gradient in gradients:
        weight.grad = gradient.clone()
        rule.step()
    steps = [{"grads": {"w": gradient}, "unused": []} for gradient in gradients]
    return {
        "optimizer": name,
        "f32": True,
        "config": config,
        "params": {"w": start},
        "steps": steps,
        "result": {"w": weight},
    }


def optimizers():
    usual = {"lr": 0.125, "weight_decay": 0.25}
    yield optimizer("SGD", **usual, momentum=0.5, nesterov=True)
    yield optimizer("Adam", **usual, betas=[0.75, 0.5], amsgrad=True)
    yield optimizer("AdamW", **usual)
    yield optimizer("RMSprop", **usual, momentum=0.5, centered=True)
    yield optimizer("Adagrad", **usual, lr_decay=0.5)


for family in (
    pointwise_ops,
    logical_ops,
    reducing_ops,
    rearranging_ops,
    matrix_ops,
    loss_ops,
    window_ops,
    modules,
    optimizers,
):
    draws.seed(family.__name__)
    with open(Path(sys.argv[1]) / f"{family.__name__}.jsonl", "w", encoding="utf-8") as file:
        for line, case in enumerate(family(), start=1):
            name = case.get("op") or case.get("module") or case["optimizer"]
            case = {"id": f"{family.__name__}.jsonl:{line} {name}", **case}
            print(json.dumps(encoded(case), separators=(",", ":")), file=file)
