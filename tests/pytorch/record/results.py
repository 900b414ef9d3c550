"""What PyTorch gives for a call, in the form that docs/testing.md describes."""

import math

import torch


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
    if torch.is_tensor(outputs) and outputs.is_complex():
        return [outputs.real, outputs.imag]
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
    if terms and inputs:
        grads = torch.autograd.grad(sum(terms), list(inputs.values()), materialize_grads=True)
        found["grads"] = dict(zip(inputs, grads))
    return found
