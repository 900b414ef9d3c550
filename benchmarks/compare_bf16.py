"""Times products in bf16 beside PyTorch's autocast, and beside spool's own in f32."""

import argparse
from pathlib import Path

from compare import Side, alternate, judged


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench bf16", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    for hidden in ("--ours", "--python"):
        parser.add_argument(hidden, type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    def ours(name: str) -> Side:
        return Side([arguments.ours], arguments.threads, name, "cpu")

    peer = [arguments.python, Path(__file__).with_name("autocast_peer.py")]
    print("| workload | beside | bf16, ms | the other, ms | ratio | target |")
    print("|---|---" + "|--:" * 4 + "|")
    for name, label, other, target in [
        ("bf16", "autocast", Side(peer, arguments.threads, "bf16", "cpu", is_peer=True), 1),
        ("gpt2_bf16", "f32", ours("gpt2"), 1.4),
        ("resnet_bf16", "f32", ours("resnet"), 1.4),
    ]:
        own = ours(name)
        alternate([own, other], arguments.rounds)
        ratio = other.microseconds / own.microseconds
        print(
            f"| `{name}` | {label} | {own.microseconds / 1e3:.1f} | {other.microseconds / 1e3:.1f} "
            f"| {ratio:.2f} | {judged(str(target), ratio >= target)} |"
        )


if __name__ == "__main__":
    main()
