"""Holds examples/pretrained to transformers and timm. Usage: pretrained.py PROGRAM.

The reference runs in f64. An error is the norm of a difference over the reference's norm, in the
worst tensor of a kind. spool's may be at most four times that of PyTorch's own f32, or 1e-6.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

FILES = ["*.json", "merges.txt", "model.safetensors"]
TEXT = (Path(__file__).parents[2] / "LICENSE").read_text(encoding="utf-8")


def spool_results(folder, inputs, dtype="f32"):
    with tempfile.TemporaryDirectory() as scratch:
        save_file(inputs, f"{scratch}/in")
        subprocess.run([sys.argv[1], folder, f"{scratch}/in", f"{scratch}/out", dtype], check=True)
        return {name: x.clone() for name, x in load_file(f"{scratch}/out").items()}


def gradients(model, loss):
    loss.backward()
    results = {}
    for name, parameter in model.named_parameters():
        path = name.removeprefix("transformer.").removeprefix("model.")
        is_transposed = path.startswith("h.") and parameter.dim() == 2
        results[f"gradient.{path}"] = parameter.grad.T if is_transposed else parameter.grad
    return results


def language_results(folder, inputs, dtype):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()
    tokens, prompt = inputs["tokens"], inputs["prompt"][None]
    logits = model(tokens).logits
    loss = F.cross_entropy(logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())
    model.generation_config.eos_token_id = None
    greedy = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=40, do_sample=False
    )
    return {"logits": logits, "greedy": greedy[0, -40:]} | gradients(model, loss)


def image_results(folder, inputs, dtype):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).to(dtype).eval()
    images = inputs["images"].to(dtype)
    with torch.no_grad():
        results = {"logits": model(images), "logits of one": model(images[:1])}
    logits = results["logits in training"] = model.train()(images)
    results["running variance"] = model.bn1.running_var
    return results | gradients(model, F.cross_entropy(logits, inputs["labels"]))


def compare(label, ours, single, exact, has_kinks=False):
    assert ours.keys() == exact.keys(), ours.keys() ^ exact.keys()
    if "greedy" in exact:
        assert torch.equal(ours["greedy"], exact["greedy"]), (ours["greedy"], exact["greedy"])
        print(f"{label}: the same 40 greedy tokens")
    for kind in ("logits", "running", "gradient"):
        if names := [name for name in exact if name.startswith(kind)]:
            error, usual = (
                max(((side[n] - exact[n]).norm() / exact[n].norm()).item() for n in names)
                for side in (ours, single)
            )
            print(f"{label}, {kind}: error {error:.1e}; PyTorch's f32 has {usual:.1e}")
            assert error <= max(4 * usual, 3e-2 if has_kinks and kind == "gradient" else 1e-6)


def check_language_model(name, stored_as_bf16):
    folder = snapshot_download(name, allow_patterns=FILES)
    ids = torch.tensor(AutoTokenizer.from_pretrained(folder)(TEXT).input_ids)
    inputs = {"tokens": ids[:200].reshape(2, 100).clone(), "prompt": ids[20:30].clone()}
    single, exact = (language_results(folder, inputs, t) for t in (torch.float32, torch.float64))
    compare(name, spool_results(folder, inputs), single, exact)
    if stored_as_bf16:
        compare(f"{name} kept in bf16", spool_results(folder, inputs, "bf16"), single, exact)
    with tempfile.TemporaryDirectory() as shards:
        AutoModelForCausalLM.from_pretrained(folder).save_pretrained(shards, max_shard_size="70MB")
        assert len(list(Path(shards).glob("*.safetensors"))) > 1
        compare(f"{name} in shards", spool_results(shards, inputs), single, exact)


def check_image_model(name):
    folder = snapshot_download(name, allow_patterns=FILES)
    images = F.interpolate(torch.randn(4, 3, 28, 28), size=224, mode="bicubic")
    inputs = {"images": images, "labels": torch.randint(1000, (4,))}
    single, exact = (image_results(folder, inputs, t) for t in (torch.float32, torch.float64))
    # In f32, a rounding may tip a ReLU or a maximum on either side, and move a gradient by 1%.
    compare(name, spool_results(folder, inputs), single, exact, has_kinks=True)
    for key, value in spool_results(folder, inputs, "f64").items():
        torch.testing.assert_close(value, exact[key], rtol=1e-8, atol=1e-10)
    print(f"{name}: equal to 1e-8 in f64")


logging.disable_progress_bar()
torch.manual_seed(0)
check_image_model("timm/resnet18.a1_in1k")
check_language_model("distilbert/distilgpt2", stored_as_bf16=False)
check_language_model("HuggingFaceTB/SmolLM2-135M-Instruct", stored_as_bf16=True)
