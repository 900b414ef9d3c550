"""Alternates spool's and libtorch's workloads, and prints each side's fastest step and peak memory."""

import argparse
import math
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
    "cnn": 1.3,
}
THREADED_TARGETS = dict.fromkeys(["mlp", "char_lstm", "transformer", "cnn"], 1.1)


@dataclass
class Best:
    microseconds: float = math.inf
    mebibytes: float = 0

    def run(self, program: Path, threads: int, name: str) -> None:
        command = ["/usr/bin/time", "-f", "%M", str(program), str(threads), name]
        done = subprocess.run(command, check=True, capture_output=True, text=True)
        self.microseconds = min(self.microseconds, float(done.stdout.split()[1]))
        self.mebibytes = max(self.mebibytes, int(done.stderr.split()[-1]) / 1024)


def chart(ratios: dict[str, float]) -> str:
    """Bars on a logarithmic scale, which start at a ratio of 1."""
    rows = []
    for row, (name, ratio) in enumerate(ratios.items()):
        y, length = 36 + 26 * row, 90 * math.log(ratio)
        rows.append(
            f'<text x="110" y="{y + 14}" text-anchor="end">{name}</text>'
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
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--chart", type=Path, help="also write an SVG chart here")
    parser.add_argument("--ours", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peer", type=Path, required=True, help="another libtorch program")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TARGETS):
        sys.exit(f"unknown: {', '.join(unknown)}; the workloads are: {', '.join(TARGETS)}")

    targets = TARGETS if arguments.threads == 1 else THREADED_TARGETS
    print("| workload | spool, µs | libtorch, µs | ratio | target | spool, MiB | libtorch, MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = {}
    for name in arguments.names or TARGETS:
        ours, peer = Best(), Best()
        for _ in range(arguments.rounds):
            ours.run(arguments.ours, arguments.threads, name)
            peer.run(arguments.peer, arguments.threads, name)
        ratio = ratios[name] = peer.microseconds / ours.microseconds
        target = f"{targets.get(name, '')}{', missed' if ratio < targets.get(name, 0) else ''}"
        print(
            f"| `{name}` | {ours.microseconds:,.0f} | {peer.microseconds:,.0f} | {ratio:.2f} "
            f"| {target} | {ours.mebibytes:.0f} | {peer.mebibytes:.0f} |",
            flush=True,
        )
    if arguments.chart:
        arguments.chart.write_text(chart(ratios), encoding="utf-8")


if __name__ == "__main__":
    main()
