"""Times the layers of composed.cpp beside eager PyTorch, torch.compile and jax.jit."""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

from compare import KEEP_PAGES, Side, judged

HERE = Path(__file__).parent
LAYERS = re.findall(r"^def (\w+)\(\) -> Layer", (HERE / "composed.py").read_text(), re.MULTILINE)
# The fastest peer's time over spool's: for each layer, and in the geometric mean.
LEAST_RATIO, MEAN_RATIO = 0.9, 1.5


def peer_times(peer: str, prefix: Path, threads: int, names: list[str]) -> list[float]:
    settings = os.environ | KEEP_PAGES
    if peer == "compile":
        # Without these, conda-forge's build silently generates scalar code.
        sleef = str(prefix / "lib/libsleef.so")
        settings |= {"TORCHINDUCTOR_VEC_ISA_OK": "1", "LD_PRELOAD": sleef, "CXX": "/usr/bin/g++"}
    command = [str(prefix / "bin/python"), str(HERE / "composed.py"), peer, str(threads), *names]
    done = subprocess.run(command, check=False, capture_output=True, text=True, env=settings)
    if done.returncode != 0:
        sys.exit(f"{peer} failed:\n{done.stderr}")
    return [float(line.split()[1]) for line in done.stdout.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench composed", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default, all: {', '.join(LAYERS)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    for hidden in ("--ours", "--torch", "--jax"):
        parser.add_argument(hidden, type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names, threads = arguments.names or LAYERS, arguments.threads

    ours = [Side([arguments.ours], threads, name, "cpu") for name in names]
    prefixes = {"eager": arguments.torch, "compile": arguments.torch, "jax": arguments.jax}
    fastest = {peer: [math.inf] * len(names) for peer in prefixes}
    for _ in range(arguments.rounds):
        for peer, prefix in prefixes.items():
            fastest[peer] = list(map(min, fastest[peer], peer_times(peer, prefix, threads, names)))
        for side in ours:
            side.run()

    print(
        "| layer | spool, ms | eager PyTorch | `torch.compile` | `jax.jit` | ratio | spool, MiB |"
    )
    print("|---" + "|--:" * 6 + "|")
    ratios = []
    for side, *peers in zip(ours, *fastest.values(), strict=True):
        ratios.append(min(peers) / side.microseconds)
        times = " | ".join(f"{time / 1000:.1f}" for time in (side.microseconds, *peers))
        verdict = judged(f"{ratios[-1]:.2f}", ratios[-1] >= LEAST_RATIO)
        print(f"| `{side.name}` | {times} | {verdict} | {side.mebibytes:.0f} |")
    mean = statistics.geometric_mean(ratios)
    print("\nThe geometric mean is", judged(f"{mean:.2f}", mean >= MEAN_RATIO))


if __name__ == "__main__":
    main()
