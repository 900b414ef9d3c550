"""Records PyTorch's values and gradients. Usage: python tests/pytorch/record FOLDER."""

import json
import sys
from pathlib import Path

import torch
from equations import EQUATION_FAMILIES
from inputs import draws
from layers import modules, optimizers
from ops import FAMILIES
from research import RESEARCH_FAMILIES
from results import encoded

torch.set_default_dtype(torch.float64)
for family in (*FAMILIES, *RESEARCH_FAMILIES, *EQUATION_FAMILIES, modules, optimizers):
    draws.seed(family.__name__)
    with open(Path(sys.argv[1]) / f"{family.__name__}.jsonl", "w", encoding="utf-8") as file:
        for line, case in enumerate(family(), start=1):
            name = case.get("op") or case.get("module") or case["optimizer"]
            case = {"id": f"{family.__name__}.jsonl:{line} {name}", **case}
            print(json.dumps(encoded(case), separators=(",", ":")), file=file)
