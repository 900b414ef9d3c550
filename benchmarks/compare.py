"""Alternates spool's and a peer's workloads, and prints each side's fastest step and peak memory."""

import argparse
import math
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# libtorch's time over spool's, on one thread.
TARGETS = {
    "chain": 50,
    "small_mlp": 10,
    "custom_cell": 8,
    "tree_lstm": 14,
    "tagger": 3,
    "mlp": 1.25,
    "char_lstm": 1.15,
    "transformer": 1.2,
    "cnn": 1.5,
    "gpt2": 1.2,
    "decode": 1.05,
    "resnet": 1.1,
    "mobile": 1.7,
    "long_attention": 1.1,
    "scan": 1.8,
    "stencil": 2,
    "pinn": 2,
}
# The same of JAX, for what libtorch cannot express.
JAX_TARGETS = {"per_sample": 2, "hessian": 1.5, "laplacian": 4}
# The same for what is timed beside both.
SECOND_PEER_TARGETS = {"stencil": 2}
# On more threads, for the workloads above a millisecond whose time goes into matrix products.
THREADED_TARGETS = dict.fromkeys(
    ["mlp", "char_lstm", "transformer", "cnn", "gpt2", "resnet", "mobile", "long_attention"], 1.1
) | {"scan": 1.1, "pinn": 1.1}
# On a GPU, in f32.
GPU_TARGETS = {"custom_cell": 2, "tree_lstm": 2, "scan": 2, "gpt2": 0.8, "resnet": 0.8}
# spool's peak memory over libtorch's, where the limit is not 1.
MEMORY_TARGETS = {"long_attention": 0.4}
# The same of `decode` over `decode_bf16`, and of `decode_bf16` over `decode`.
NARROW_TARGET, NARROW_MEMORY_TARGET = 1.6, 0.6
# spool's time on more threads over its time on one.
THREADED_SLOWDOWN = 1.05
# With these a peer's allocator keeps its pages, as spool's pool does, so no page faults are timed.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "100000000000"}


@dataclass
class Side:
    """One way to run a workload, with its fastest step and its peak memory so far."""

    program: list[Path]
    threads: int
    name: str
    device: str
    is_peer: bool = False
    microseconds: float = math.inf
    mebibytes: float = 0

    def run(self) -> None:
        """A peer is timed while it keeps its pages. Its peak is the lower one, when it does not."""
        if self.is_peer and self.mebibytes == 0:
            self.microseconds, self.mebibytes = self.measure({})
        microseconds, mebibytes = self.measure(KEEP_PAGES if self.is_peer else {})
        self.microseconds = min(self.microseconds, microseconds)
        self.mebibytes = (min if self.is_peer else max)(self.mebibytes, mebibytes)

    def measure(self, allocator: dict[str, str]) -> tuple[float, float]:
        command: list[str | Path] = [
            "/usr/bin/time",
            "-f",
            "%M",
            *self.program,
            str(self.threads),
            self.name,
        ]
        settings = os.environ | allocator | {"SPOOL_DEVICE": self.device}
        done = subprocess.run(command, check=False, capture_output=True, text=True, env=settings)
        if done.returncode != 0:
            sys.exit(f"{self.program[-1].name} failed on {self.name}:\n{done.stderr}")
        return float(done.stdout.split()[1]), int(done.stderr.split()[-1]) / 1024


def alternate(sides: list[Side], rounds: int) -> None:
    """A step above 0.1 s gets at most three rounds."""
    for done in range(rounds):
        if done < 3 or max(side.microseconds for side in sides) <= 100_000:
            for side in sides:
                side.run()


def judged(text: str, is_met: bool) -> str:
    return text if is_met else f"{text}, missed"


def row(label: str, ours: Side, peer: Side, target: float | None, memory: float) -> str:
    ratio = peer.microseconds / ours.microseconds
    verdict = judged(str(target), ratio >= target) if target else ""
    peak = judged(f"{ours.mebibytes:.0f}", ours.mebibytes <= memory * peer.mebibytes)
    return (
        f"| {label} | {ours.microseconds:,.0f} | {peer.microseconds:,.0f} | {ratio:.2f} "
        f"| {verdict} | {peak} | {peer.mebibytes:.0f} |"
    )


def chart(ratios: dict[str, float]) -> str:
    """Bars on a logarithmic scale, which start at a ratio of 1."""
    rows = []
    for line, (name, ratio) in enumerate(ratios.items()):
        y, length = 36 + 26 * line, 90 * math.log(ratio)
        rows.append(
            f'<text x="130" y="{y + 14}" text-anchor="end">{name}</text>'
            f'<rect x="{150 + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="18" fill="#3572a5"/>'
            f'<text x="{156 + max(length, 0):.0f}" y="{y + 14}">{ratio:.2f}</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{46 + 26 * len(rows)}" '
        'font-family="sans-serif" font-size="14"><rect width="100%" height="100%" fill="white"/>'
        '<text x="150" y="20">libtorch’s time over spool’s (logarithmic)</text>\n'
        + "\n".join(rows)
        + "\n</svg>\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", help="the workloads; by default, all")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--device", default="cpu", help="libtorch has no OpenCL: it stays on the CPU"
    )
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--chart", type=Path, help="also write an SVG chart here")
    parser.add_argument("--ours", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peer", type=Path, required=True, help="another libtorch program")
    parser.add_argument("--jax", type=Path, required=True, help="a Python that has JAX")
    arguments = parser.parse_args()
    alone_targets = TARGETS | JAX_TARGETS
    if unknown := set(arguments.names) - set(alone_targets):
        sys.exit(f"unknown: {', '.join(unknown)}; the workloads are: {', '.join(alone_targets)}")
    jax = [arguments.jax, Path(__file__).with_name("jax_peer.py")]

    threads, is_threaded = arguments.threads, arguments.threads > 1
    device, is_cuda = arguments.device, arguments.device.startswith("cuda")
    cpu_targets = THREADED_TARGETS if is_threaded else alone_targets
    targets = cpu_targets if device == "cpu" else GPU_TARGETS if is_cuda else {}
    header = "| workload | spool, µs | peer, µs | ratio | target | spool, MiB | peer, MiB |"
    print(header + " spool's gain over one thread |" * is_threaded)
    print("|---" + "|--:" * (6 + is_threaded) + "|")
    ratios = {}
    for name in arguments.names or (alone_targets if device == "cpu" else TARGETS):
        ours = Side([arguments.ours], threads, name, device)
        program = jax if name in JAX_TARGETS else [arguments.peer]
        peer = Side(program, threads, name, device if is_cuda else "cpu", is_peer=True)
        alone = Side([arguments.ours], 1, name, device)
        narrow = Side([arguments.ours], threads, "decode_bf16", device)
        has_narrow = name == "decode" and not is_threaded and device == "cpu"
        second = Side(jax, threads, name, "cpu", is_peer=True)
        has_second = name in SECOND_PEER_TARGETS and not is_threaded and device == "cpu"
        others = [alone] * is_threaded + [narrow] * has_narrow + [second] * has_second
        alternate([ours, peer, *others], arguments.rounds)
        if name in TARGETS:
            ratios[name] = peer.microseconds / ours.microseconds
        # The peaks are of the CPU's memory.
        memory = MEMORY_TARGETS.get(name, 1) if device == "cpu" else math.inf
        label = f"`{name}`" + ", beside JAX" * (name in JAX_TARGETS)
        line = row(label, ours, peer, targets.get(name), memory)
        if is_threaded:
            gain = alone.microseconds / ours.microseconds
            line += f" {judged(f'{gain:.2f}', gain * THREADED_SLOWDOWN >= 1)} |"
        print(line, flush=True)
        if has_second:
            print(row(f"{label}, beside JAX", ours, second, SECOND_PEER_TARGETS[name], 1))
        if has_narrow:
            label = "`decode_bf16`, beside spool's `decode`"
            print(row(label, narrow, ours, NARROW_TARGET, NARROW_MEMORY_TARGET), flush=True)
    if arguments.chart:
        arguments.chart.write_text(chart(ratios), encoding="utf-8")


if __name__ == "__main__":
    main()
