"""Usage: compare_ops.py PROGRAM [PATTERN]. Times the cases of ops/ in spool and in PyTorch, by turns.

A ratio is PyTorch's time over spool's. It prints the cases, worst first, and then each family.
"""

import json
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np
import peer_functions
import safetensors.torch
import torch
from timing import fastest_microseconds
from torch import Tensor

MICROSECONDS_FOR_EACH = 25_000
LEAST_RATIO, LEAST_SHARE_LEVEL, LEAST_MEAN = 1 / 1.5, 0.95, 2.2


@dataclass
class Timing:
    family: str
    name: str
    ours: float
    peer: float

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


# What the expressions of the cases may use, besides their inputs. `c` is the complex x + iy.
NAMES = {
    "np": np,
    "safetensors": safetensors.torch,
    "torch": torch,
    "nn": torch.nn,
    "F": torch.nn.functional,
    "D": torch.distributions,
} | vars(peer_functions)


def prepared(case: dict[str, Any], *, is_tracked: bool) -> tuple[Callable[[], Any], list[Tensor]]:
    """The case's expression, and the tensors whose gradients it has."""
    inputs = {name: torch.from_numpy(x).clone() for name, x in np.load(case["inputs"]).items()}
    for name in case["transposed"]:
        inputs[name] = inputs[name].mT.contiguous().mT
    tracked = case["tracked"]
    setup, _, expression = case["peer"].rpartition("; ")
    if "c" in compile(expression, "case", "eval").co_names:
        inputs, tracked = {"c": torch.complex(inputs["x"], inputs["y"])}, ["c"]
    leaves = [inputs[name].requires_grad_(is_tracked) for name in tracked]
    names = NAMES | inputs | {"path": case["path"]}
    exec(setup, names)  # noqa: S102
    if "m" in names:
        leaves += names["m"].parameters()
    return eval(f"lambda: {expression}", names), leaves


def time_forward(case: dict[str, Any]) -> float:
    with torch.no_grad():
        return fastest_microseconds(prepared(case, is_tracked=False)[0], MICROSECONDS_FOR_EACH)


def time_both_ways(case: dict[str, Any]) -> float:
    run, leaves = prepared(case, is_tracked=True)

    def results() -> list[Tensor]:
        found = run()
        return [found] if isinstance(found, Tensor) else [y for y in found if y.requires_grad]

    seeds = [torch.randn(y.shape, dtype=y.dtype) for y in results()]
    return fastest_microseconds(
        lambda: torch.autograd.grad(results(), leaves, seeds, allow_unused=True),
        MICROSECONDS_FOR_EACH,
    )


def timings_of(case: dict[str, Any]) -> Iterator[Timing]:
    family, name = case["family"], case["name"]
    yield Timing(family, f"`{name}`, forward", case["forward"], time_forward(case))
    if "backward" in case:
        yield Timing(family, f"`{name}`, and back", case["backward"], time_both_ways(case))


def timings(program: str, pattern: str) -> Iterator[Timing]:
    with subprocess.Popen(
        [program, pattern], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as ours:
        assert ours.stdin and ours.stdout
        for case in map(json.loads, ours.stdout):
            if "write" in case:
                peer_functions.write_sample(case["write"], torch.from_numpy(np.load(case["from"])))
            else:
                yield from timings_of(case)
            ours.stdin.write(b"\n")
            ours.stdin.flush()
    if ours.returncode != 0:
        sys.exit(ours.returncode)


def summary(family: str, ratios: list[float]) -> str:
    slower, far = (sum(ratio < least for ratio in ratios) for least in (1, LEAST_RATIO))
    return f"| {family} | {len(ratios)} | {geometric_mean(ratios):.2f} | {slower} | {far} |"


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    every = list(timings(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else ""))
    print("| case | spool, µs | PyTorch, µs | ratio |\n|---|--:|--:|--:|")
    for each in sorted(every, key=lambda timing: timing.ratio):
        print(f"| {each.name} | {each.ours:,.1f} | {each.peer:,.1f} | {each.ratio:.2f} |")
    print(
        "\n| family | cases | mean ratio | slower | over 1.5 times as slow |\n|---|--:|--:|--:|--:|"
    )
    for family in dict.fromkeys(each.family for each in every):
        print(summary(family, [each.ratio for each in every if each.family == family]))
    ratios = [each.ratio for each in every]
    print(summary("all", ratios))
    share_level = sum(ratio >= 1 for ratio in ratios) / len(ratios)
    if (
        min(ratios) < LEAST_RATIO
        or share_level < LEAST_SHARE_LEVEL
        or geometric_mean(ratios) < LEAST_MEAN
    ):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
