"""Runs a model from Hugging Face on spool. GPT-2 and Llama-style models are fine-tuned with LoRA
on a text file, and write before and after. timm's ResNet-18 and ResNet-34 classify a picture, or
are fine-tuned on a folder that has a folder of pictures for each class."""

import argparse
import codecs
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from PIL import Image, ImageOps
from tokenizers import Tokenizer

MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "model*.safetensors",
    "model.safetensors.index.json",
]
# UTF-32's first mark starts with UTF-16's, so it is tried first.
MARKED_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def folder_of(model: str) -> Path:
    """A model that is no folder here is downloaded into Hugging Face's cache."""
    if Path(model).is_dir():
        return Path(model)
    try:
        return Path(snapshot_download(model, allow_patterns=MODEL_FILES))
    except Exception as error:  # noqa: BLE001 - the client's errors have no common base
        sys.exit(f"{model} is not a folder, and cannot be downloaded: {error}")


def read_text(path: Path) -> str:
    start = path.read_bytes()[:4]
    marked = (name for name, marks in MARKED_ENCODINGS.items() if start.startswith(marks))
    try:
        text = path.read_text(encoding=next(marked, "utf-8-sig"))
    except UnicodeDecodeError as error:
        sys.exit(f"{path}: byte {error.start} is not {error.encoding}; save the text as UTF-8")
    if "\0" in text:
        sys.exit(f"{path} holds zero bytes, as UTF-16 without its mark does; save it as UTF-8")
    return text


def results(arguments: argparse.Namespace, *words: str | Path) -> Iterator[dict[str, Any]]:
    """Runs main.cpp, whose progress bar and errors go straight to the terminal."""
    command = [arguments.program, *words] + ["--bf16"] * arguments.bf16
    with subprocess.Popen(command, stdout=subprocess.PIPE) as program:
        yield from map(json.loads, program.stdout or ())
    if program.returncode != 0:
        sys.exit(program.returncode)


def tune(arguments: argparse.Namespace, folder: Path, scratch: Path) -> None:
    recipe = json.loads((folder / "tokenizer.json").read_bytes())
    tokenizer = Tokenizer.from_str(json.dumps(recipe | {"truncation": None, "padding": None}))
    # In pieces, since encoding takes a hundred times the memory of the text.
    text, piece = read_text(arguments.file), 1 << 18
    pieces = (text[start : start + piece] for start in range(0, len(text), piece))
    parts = [np.array(tokenizer.encode(part).ids, np.int64) for part in pieces]
    if sum(map(len, parts)) < 2:
        sys.exit(f"{arguments.file} has fewer than two tokens, so there is nothing to learn")
    tokens = np.concatenate(parts)
    prompt = tokens[:8].tolist()
    if arguments.prompt is not None and not (prompt := tokenizer.encode(arguments.prompt).ids):
        sys.exit("the prompt is empty")
    np.savez(scratch / "tokens.npz", text=tokens, prompt=prompt)

    names = ("steps", "batch", "length", "lr", "rank", "new_tokens", "load", "save")
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    files = ("--folder", folder, "--input", scratch / "tokens.npz")
    for result in results(arguments, "tune", *files, *flags):
        for when, new in result.items():
            source = f", with {arguments.load}" if arguments.load and when == "before" else ""
            print(f"--- {when} fine-tuning{source}\n{tokenizer.decode(prompt + new)}", flush=True)


def classify(arguments: argparse.Namespace, folder: Path, scratch: Path, recipe: Any) -> None:
    """Crops and scales the picture as in the model's training."""
    if arguments.save or arguments.load:
        sys.exit("--save and --load are for fine-tuning; a picture is only classified")
    side = recipe["input_size"][-1]
    picture = ImageOps.exif_transpose(Image.open(arguments.file))
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    bleed = (1 - recipe["crop_pct"]) / 2
    method = Image.Resampling[recipe.get("interpolation", "bicubic").upper()]
    pixels = np.asarray(ImageOps.fit(picture.convert("RGB"), (side, side), method, bleed)) / 255
    pixels = (pixels - recipe["mean"]) / recipe["std"]
    np.save(scratch / "image.npy", pixels.transpose(2, 0, 1)[None].astype(np.float32))
    files = ("--folder", folder, "--input", scratch / "image.npy")
    for result in results(arguments, "classify", *files):
        for number, share in zip(result["classes"], result["shares"], strict=True):
            print(f"class {number:<4} {share:6.1%}")


def teach(arguments: argparse.Namespace, folder: Path) -> None:
    if arguments.load or arguments.bf16:
        sys.exit("--load and --bf16 are not for a folder of pictures")
    flags = [f"--steps={arguments.steps}", f"--batch={arguments.batch}", f"--lr={arguments.lr}"]
    flags += [f"--save={arguments.save}"] if arguments.save else []
    for result in results(
        arguments, "teach", "--folder", folder, "--input", arguments.file, *flags
    ):
        print(f"classes: {', '.join(result['classes'])}")
        print(f"right on {result['accuracy']:.1%} of the pictures that were held out")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/pretrained", description=__doc__)
    add = parser.add_argument
    add("model", help="a folder, or a name such as distilbert/distilgpt2")
    add("file", type=Path, help="a text or a folder of pictures to learn, or a picture")
    add("--bf16", action="store_true", help="keep the model's weights in half the memory")
    add("--prompt", help="the text to continue; by default, the file's first eight tokens")
    add("--new-tokens", type=int, default=40, help="to generate (default: %(default)s)")
    add("--steps", type=int, default=60, help="with 0, only generate (default: %(default)s)")
    add("--batch", type=int, help="in a step (default: 2 stretches of text, or 16 pictures)")
    add("--length", type=int, default=64, help="tokens in each (default: %(default)s)")
    add("--lr", type=float, default=2e-3, help="the peak learning rate (default: %(default)s)")
    add("--rank", type=int, default=8, help="of the adapters (default: %(default)s)")
    add("--save", type=Path, metavar="FILE", help="write the adapters, or the ResNet, here")
    add("--load", type=Path, metavar="FILE", help="start from saved adapters of the same rank")
    add("--program", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.file.exists():
        parser.error(f"there is no {arguments.file}")
    if arguments.batch is None:
        arguments.batch = 16 if arguments.file.is_dir() else 2
    if arguments.save and (arguments.save.is_dir() or not arguments.save.parent.is_dir()):
        parser.error(f"--save needs a file in a folder that exists, not {arguments.save}")
    if arguments.save and arguments.save.exists():
        if arguments.save.samefile(arguments.file):
            parser.error(f"--save would overwrite the text, {arguments.file}")
        if not arguments.save.stat().st_mode & 0o222 or not os.access(arguments.save, os.W_OK):
            parser.error(f"--save cannot write {arguments.save}: it is read-only")
    if arguments.save and not os.access(arguments.save.parent, os.W_OK):
        parser.error(f"--save cannot write in the folder {arguments.save.parent}")
    for name, least in {"steps": 0, "new_tokens": 0, "batch": 1, "length": 1, "rank": 1}.items():
        if getattr(arguments, name) < least:
            parser.error(f"--{name.replace('_', '-')} must be at least {least}")
    if not arguments.lr > 0:
        parser.error("--lr must be positive")
    if arguments.save and arguments.steps == 0:
        parser.error("with --steps 0 there is nothing to --save")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    folder = folder_of(arguments.model)
    try:
        config = json.loads((folder / "config.json").read_bytes())
        with tempfile.TemporaryDirectory() as scratch:
            if "pretrained_cfg" in config and arguments.file.is_dir():
                teach(arguments, folder)
            elif "pretrained_cfg" in config:
                classify(arguments, folder, Path(scratch), config["pretrained_cfg"])
            else:
                tune(arguments, folder, Path(scratch))
    except json.JSONDecodeError as error:
        sys.exit(f"{folder} has a config.json or tokenizer.json that is not JSON: {error}")
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
