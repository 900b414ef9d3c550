"""A case or more for the Fourier transforms, sets, volumes, sequences and distributions."""

import itertools
import math

import torch
from inputs import ids, positive, real, regular
from layers import module
from ops import each, in_order, op
from torch import distributions
from torch.nn import functional as F


def pair(*shape):
    return [real(*shape), real(*shape)]


def on_complex(function):
    """Takes a list of two tensors for a complex one."""

    def call(**args):
        return function(
            **{
                name: torch.complex(*x) if isinstance(x, list) and torch.is_tensor(x[0]) else x
                for name, x in args.items()
            }
        )

    return call


def fourier_ops():
    for name in each("fft ifft irfft"):
        call = on_complex(getattr(torch.fft, name))
        yield op(name, call, input=pair(3, 6))
        yield op(name, call, input=pair(4, 2), n=7, dim=0, norm="ortho")
    # A prime that is too large for a direct transform.
    yield op("fft", on_complex(torch.fft.fft), input=pair(67), norm="forward")
    yield op("rfft", torch.fft.rfft, input=real(2, 7), n=10)
    for name in each("fft2 ifft2 irfft2"):
        yield op(name, on_complex(getattr(torch.fft, name)), input=pair(3, 4), s=[2, 5])
    yield op("rfft2", torch.fft.rfft2, input=real(2, 3, 4), norm="forward")
    for name, n in itertools.product(each("fftfreq rfftfreq"), (5, 6)):
        yield op(name, getattr(torch.fft, name), n=n, d=0.25)
    yield op("fftshift", torch.fft.fftshift, input=real(3, 4))
    yield op("ifftshift", torch.fft.ifftshift, input=real(3, 4), dim=0)
    yield op("polar", abs=positive(5), angle=real(5))
    yield op("conj", on_complex(torch.conj_physical), input=pair(5))
    yield op("angle", on_complex(torch.angle), input=pair(5))
    yield op("complex_exp", on_complex(torch.exp), input=pair(5))
    yield op("complex_div", on_complex(torch.div), input=pair(2, 3), other=pair(3))
    yield op("complex_matmul", on_complex(torch.matmul), input=pair(2, 3), other=pair(3, 2))


def segment_softmax(input, segments, count):
    belongs = segments[:, None, None] == segments[None, :, None]
    return input.exp() / (belongs * input.exp()).sum(1)


def set_ops():
    order = torch.tensor([[2, 0, 3], [1, 3, 0]])
    yield op("scatter", input=real(3, 4), dim=1, index=order, src=real(2, 3))
    for reduce, include_self in itertools.product(each("sum mean amax amin"), (True, False)):
        yield op(
            "scatter_reduce",
            input=real(3, 3) + 1 / 1024,
            dim=0,
            index=ids(3, 4, 2),
            src=real(4, 2),
            reduce=reduce,
            include_self=include_self,
        )
    yield op("segment_softmax", segment_softmax, input=real(7, 2), segments=ids(3, 7), count=4)
    for p in (1.0, 2.0, math.pi):
        yield op("cdist", x1=real(2, 3, 4), x2=real(2, 4), p=p)
    yield op("cdist", x1=real(26, 2), x2=real(26, 2) + 4)
    yield op("cosine_similarity", x1=real(3, 4), x2=real(3, 1))
    for right in (False, True):
        yield op(
            "searchsorted",
            in_order(lambda table, keys, right: torch.searchsorted(table, keys, right=right)),
            sorted_sequence=ids(6, 2, 7).sort().values,
            values=ids(8, 2, 5) - 1,
            right=right,
        )


def resampling_ops():
    for mode, shape in [
        ("nearest", (3, 5)),
        ("linear", (5,)),
        ("bicubic", (3, 4)),
        ("trilinear", (2, 3, 2)),
    ]:
        yield op("interpolate", input=real(1, 2, *shape), scale_factor=1.7, mode=mode)
    yield op(
        "interpolate", input=real(1, 1, 3, 5), size=[5, 2], mode="bilinear", align_corners=True
    )
    for k, (mode, padding) in enumerate(
        itertools.product(each("bilinear nearest bicubic"), each("zeros border reflection"))
    ):
        yield op(
            "grid_sample",
            input=real(1, 2, 3, 4),
            grid=real(1, 2, 3, 2),
            mode=mode,
            padding_mode=padding,
            align_corners=k % 2 == 0,
        )
    yield op(
        "grid_sample", input=real(2, 1, 2, 3, 2), grid=real(2, 1, 2, 2, 3) / 2, align_corners=False
    )
    for kind, size in itertools.product(("avg", "max"), (3, [2, 5], [1, 2, 2])):
        rank = 1 if size == 3 else len(size)
        x = real(1, 2, *(2, 3, 4)[-rank:])
        yield op(f"adaptive_{kind}_pool{rank}d", input=x, output_size=size)
        yield module(f"Adaptive{kind.title()}Pool{rank}d", {"output_size": size}, input=x.detach())
    for mode in each("reflect replicate circular"):
        yield op("pad", input=real(1, 3, 4), pad=[2, 1, 0, 2], mode=mode)
        yield op("pad", input=real(1, 5), pad=[2, -1], mode=mode)
    yield op("unfold", in_order(torch.Tensor.unfold), input=real(7, 2), dim=0, size=3, step=2)
    yield op("pixel_shuffle", input=real(1, 8, 1, 2), upscale_factor=2)
    yield module("PixelShuffle", {"upscale_factor": 2}, input=real(4, 2, 1))
    yield module("Upsample", {"scale_factor": 2.0, "mode": "bilinear"}, input=real(1, 1, 2, 3))


def volume_ops():
    sliding = {"stride": [2, 1, 1], "padding": [1, 0, 1], "dilation": [2, 1, 1], "groups": 2}
    yield op(
        "conv3d", input=real(1, 2, 4, 2, 2), weight=real(2, 1, 2, 2, 2), bias=real(2), **sliding
    )
    yield op(
        "conv_transpose3d",
        input=real(1, 2, 2, 2, 2),
        weight=real(2, 1, 2, 1, 2),
        bias=real(2),
        output_padding=[1, 0, 0],
        **sliding,
    )
    pooling = {"kernel_size": [3, 2, 2], "stride": 2, "padding": [1, 0, 1], "ceil_mode": True}
    yield op("max_pool3d", input=real(1, 4, 3, 3), **pooling)
    yield op("avg_pool3d", input=real(1, 4, 3, 3), count_include_pad=False, **pooling)
    yield op("avg_pool3d", input=real(1, 1, 4, 3, 3), divisor_override=5, **pooling)
    for name in ("Conv3d", "ConvTranspose3d"):
        yield module(
            name,
            {"in_channels": 1, "out_channels": 2, "kernel_size": [2, 1, 2]},
            input=real(1, 1, 2, 2, 3),
        )
    for name in ("MaxPool3d", "AvgPool3d"):
        yield module(name, {"kernel_size": 2}, input=real(1, 2, 2, 4))
    yield module("BatchNorm3d", {"num_features": 2}, train=True, input=real(2, 2, 2, 1, 2))


def ctc_loss(input, **args):
    return F.ctc_loss(input.log_softmax(-1), **args)


def special_ops():
    for name in each("asinh exp2 hardswish relu6 trunc"):
        yield op(name, input=3.5 * real(19))
    for name in each("atanh erfinv log10 log2"):
        yield op(name, input=positive(19))
    yield op("acosh", input=1 + positive(19))
    yield op("hypot", input=real(3, 6), other=real(6))
    yield op("remainder", input=3 * real(3, 6) + 1 / 1024, other=real(6))
    yield op("remainder", input=ids(20, 9) - 10, other=-3)
    yield op("xlogy", input=real(3, 6), other=positive(6))
    yield op("lerp", input=real(3, 6), end=real(6), weight=real(3, 1))
    yield op(
        "nan_to_num",
        input=torch.tensor([1, math.nan, math.inf, -math.inf]),
        nan=2.0,
        posinf=3.0,
        neginf=-4.0,
    )
    yield op("glu", input=real(4, 3), dim=0)
    yield op("median", lambda input, dim: input.median(dim).values, input=real(3, 6), dim=1)
    yield op("median", input=real(3, 5))
    yield op("quantile", input=real(6, 3), q=0.3, dim=0, keepdim=True)
    yield op("cummax", input=real(2, 11), dim=1)
    yield op("cummax", input=ids(4, 11, 2), dim=0)
    yield op("logcumsumexp", input=real(11, 2), dim=0)
    yield op("matrix_exp", input=real(2, 3, 3) * torch.tensor([0.125, 1])[:, None, None])
    yield op(
        "cholesky_solve",
        lambda input, L: torch.cholesky_solve(input, L.tril()),
        input=real(3, 2),
        L=regular(3),
    )
    yield op("kron", input=real(2, 3), other=real(2, 1, 2))
    yield op("cross", input=real(3, 2), other=real(3, 1), dim=0)
    for reduction in ("mean", "none"):
        yield op(
            "ctc_loss",
            ctc_loss,
            input=real(5, 4, 3),
            targets=torch.tensor([[1, 1, 2], [2, 1, 0], [0, 0, 0], [1, 1, 1]]),
            input_lengths=torch.tensor([5, 3, 4, 4]),
            target_lengths=torch.tensor([3, 2, 0, 3]),
            reduction=reduction,
            zero_infinity=True,
        )


def distribution_cases(name, make, draw_parameters, value):
    yield op(
        f"{name}.log_prob",
        lambda parameters, value: make(*parameters).log_prob(value),
        constant=["value"],
        parameters=draw_parameters(),
        value=value,
    )
    if name != "Poisson":
        yield op(
            f"{name}.entropy",
            lambda parameters: make(*parameters).entropy(),
            parameters=draw_parameters(),
        )
    if name == "StudentT":
        return
    yield op(
        f"{name}.kl_divergence",
        lambda p, q: distributions.kl_divergence(make(*p), make(*q)),
        p=draw_parameters(),
        q=draw_parameters(),
    )


def distribution_ops():
    for name in each("Normal LogNormal Laplace Gamma Beta"):
        yield from distribution_cases(
            name,
            getattr(distributions, name),
            lambda: [3 * positive(3), 2 * positive(2, 1)],
            positive(3),
        )
    yield from distribution_cases(
        "Dirichlet",
        distributions.Dirichlet,
        lambda: [3 * positive(2, 3)],
        torch.tensor([0.125, 0.375, 0.5]),
    )
    yield from distribution_cases(
        "Bernoulli",
        lambda x: distributions.Bernoulli(logits=x),
        lambda: [real(3)],
        1.0 * ids(2, 2, 3),
    )
    yield from distribution_cases(
        "Categorical",
        lambda x: distributions.Categorical(logits=x),
        lambda: [real(2, 3)],
        ids(3, 4, 1),
    )
    yield from distribution_cases(
        "MultivariateNormal",
        lambda mean, lower: distributions.MultivariateNormal(mean, scale_tril=lower.tril()),
        lambda: [real(2, 3), regular(3)],
        real(4, 1, 3),
    )
    widths = itertools.count(1)
    for name, draw_parameters, value in (
        ("Cauchy", lambda: [real(3), positive(2, 1)], real(3)),
        ("Uniform", lambda: [positive(3) - next(widths), positive(3) + next(widths)], positive(3)),
        ("Exponential", lambda: [3 * positive(3)], positive(2, 1)),
        ("StudentT", lambda: [torch.tensor([0.5, 4, 300]), real(2, 1), positive(3)], real(3)),
        ("Poisson", lambda: [9 * positive(3)], 1.0 * ids(9, 2, 1)),
    ):
        yield from distribution_cases(name, getattr(distributions, name), draw_parameters, value)
    yield op(
        "mixture_log_prob",
        lambda logits, loc, scale, value: distributions.MixtureSameFamily(
            distributions.Categorical(logits=logits),
            distributions.Independent(distributions.Normal(loc, scale), 1),
        ).log_prob(value),
        logits=real(3),
        loc=real(3, 2),
        scale=1 + positive(3, 2),
        value=real(4, 2),
    )
    yield op(
        "squashed_log_prob",
        lambda loc, scale, value: distributions.TransformedDistribution(
            distributions.Normal(loc, scale), distributions.TanhTransform()
        ).log_prob(value),
        loc=real(3),
        scale=positive(3),
        value=positive(2, 3),
    )


RESEARCH_FAMILIES = [
    fourier_ops,
    set_ops,
    resampling_ops,
    volume_ops,
    special_ops,
    distribution_ops,
]
