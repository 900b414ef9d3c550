"""Checks that no include runs upwards. docs/architecture.md describes the floors."""

import re
import subprocess
import sys
from pathlib import Path

# From the ground up. A file may include its own floor, and those below it. Each floor is a pattern
# for the start of a path, and a file is on the highest one that matches.
FLOORS = [
    r"tensor/(detail/|\w+\.hpp)",
    "tensor/layout/",
    "tensor/kernels/",
    "tensor/kernels/simd/",
    "tensor/kernels/pointwise/",
    "tensor/kernels/indexing/",
    "tensor/kernels/reductions/",
    "tensor/kernels/fused/",
    "tensor/kernels/products/",
    "tensor/kernels/convolution/",
    "tensor/kernels/linalg/",
    "tensor/kernels/sparse/",
    "tensor/primitives/",
    "tensor/backends/",
    "tensor/io/",
    r"tensor/\w+\.cpp",
    r"autograd/(tape/|\w+\.hpp)",
    r"autograd/(parameters/|parameter\.hpp|initializer\.hpp)",
    r"autograd/(ops|xtensor\.hpp)",
    r"autograd/(transforms/|(checkpoint|derivatives|per_example|scan|vmap)\.hpp)",
    r"autograd/(checks/|(grad|cross)check\.hpp)",
    r"autograd/(profiling/|(tape|watching)\.hpp)",
    "distributions/",
    "solvers/",
    "nn/",
    "optim/",
    "train/",
]
# Where some code may not be, and why.
RULES = [
    (
        "tensor/backends/|autograd/|distributions/|solvers/|nn/|optim/|train/",
        r"kernels(/|::)",
        "only the boundary calls a kernel",
    ),
    ("nn/", r"\b(record|wrt)\(", "a layer is made of ops"),
]
INCLUDE = re.compile(r"#include <spool/(.*)>")


def floor_of(path: str) -> int:
    floors = [number for number, pattern in enumerate(FLOORS) if re.match(pattern, path)]
    if not floors:
        sys.exit(f"{path} is on no floor of {__file__}")
    return floors[-1]


def complaint(path: str, line: str) -> str | None:
    if included := INCLUDE.match(line):
        if floor_of(included[1]) > floor_of(path):
            return "this include runs upwards"
        backends = {
            name.split("/")[2]
            for name in (path, included[1])
            if name.startswith("tensor/backends/")
        }
        if len(backends) > 1:
            return "one backend knows no other"
    for place, code, reason in RULES:
        if re.match(place, path) and re.search(code, line):
            return reason
    return None


def main() -> None:
    folders = ["tensor", "autograd", "distributions", "solvers", "nn", "optim", "train"]
    paths = subprocess.check_output(["git", "ls-files", *folders], text=True).split()
    complaints = [
        f"{path}:{number}: {reason}: {line.strip()}"
        for path in paths
        for number, line in enumerate(Path(path).read_text().splitlines(), 1)
        if (reason := complaint(path, line))
    ]
    if complaints:
        sys.exit("\n".join(complaints))


if __name__ == "__main__":
    main()
