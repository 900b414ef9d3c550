"""Alternates spool and transformers in loading SmolLM2 as f32. Usage: loading.py PROGRAM."""

import subprocess
import sys
import time

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, logging

logging.disable_progress_bar()
folder = snapshot_download(
    "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["config.json", "model.safetensors"]
)


def spool_figures() -> list[float]:
    # `time` starts the program, which would otherwise inherit this process's peak memory.
    command = ["/usr/bin/time", sys.argv[1], folder, str(torch.get_num_threads())]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return [float(word) for word in done.stdout.split()]


def transformers_milliseconds() -> float:
    start = time.perf_counter()
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    elapsed = time.perf_counter() - start
    del model
    return 1000 * elapsed


rounds = [(*spool_figures(), transformers_milliseconds()) for _ in range(9)]
ours, peaks, theirs = zip(*rounds, strict=True)
print(f"spool {min(ours):.0f} ms, transformers {min(theirs):.0f} ms; ", end="")
print(f"spool's peak is {max(peaks):.2f} times the weights")
