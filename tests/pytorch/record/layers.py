"""A case or more for each layer and each optimizer."""

from unittest import mock

import torch
from inputs import ids, positive, real
from results import results
from torch import nn
from torch.nn import functional as F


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
        return layer(**given) if "Transformer" in name else layer(*given.values())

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
    yield module("ConvTranspose1d", channels | {"output_padding": 1}, input=real(1, 2, 3))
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
        yield module(
            "TransformerDecoderLayer",
            block | options,
            tgt=real(2, 2, 4),
            memory=real(3, 2, 4),
            tgt_mask=real(2, 2),
            memory_key_padding_mask=padding,
        )


def optimizer(name, shape=(19,), **config):
    start, gradients = real(*shape), [real(*shape) for _ in range(3)]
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
    yield optimizer("Adafactor", **usual)
    yield optimizer("Adafactor", (2, 3, 4), **usual, d=1.25)
    # PyTorch's Muon rounds to bf16, and spool's does not.
    with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
        yield optimizer("Muon", (5, 3), **usual)
        yield optimizer("Muon", (3, 4), **usual, momentum=0.5, nesterov=False)
