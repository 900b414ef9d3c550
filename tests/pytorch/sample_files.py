"""Usage: sample_files.py tests/data. Has SciPy, PyTorch and Pillow write the files that tests read."""

import argparse
import collections
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy import io, sparse

Pair = collections.namedtuple("Pair", "first second")


def sparse_files(folder):
    rows = [[1.5, 0, 0, -2], [0, 0, 0, 0], [0, 3, 4, 0], [5, 0, 0, 0.25]]
    matrix = sparse.coo_array(np.array(rows))
    for kind in ("csr", "csc", "coo", "dia"):
        sparse.save_npz(folder / f"{kind}.npz", matrix.asformat(kind))
    sparse.save_npz(folder / "bsr.npz", matrix.tobsr((2, 2)).astype(np.float32), compressed=False)
    io.mmwrite(folder / "general.mtx", matrix)
    io.mmwrite(folder / "symmetric.mtx", matrix + matrix.T, symmetry="symmetric")
    io.mmwrite(folder / "skew.mtx", (matrix - matrix.T).toarray(), symmetry="skew-symmetric")


class Intruder:
    """Unpickling it would run a command."""

    def __reduce__(self):
        return exec, ("open('was-run', 'w')",)


def torch_files(folder):
    table = torch.arange(12.0).reshape(3, 4)
    marked = table[1]
    marked.note = "a tensor with an attribute"
    loop = [table[2, 3]]
    loop.append(loop)
    kinds = "float16 bfloat16 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
    checkpoint = {
        "model": collections.OrderedDict(weight=torch.nn.Parameter(table), tied=table),
        "views": (table.T, table[1:, ::2], table[0].expand(2, 4), marked, table[:0]),
        "negated": torch._neg_view(table),
        "kinds": {name: torch.tensor([0, 1, 1]).to(getattr(torch, name)) for name in kinds.split()},
        "optimizer": {"state": {0: {"step": torch.tensor(7.0)}}, "groups": [{"lr": 0.1}]},
        "loop": loop,
        "others": [argparse.Namespace(a=1), np.ones(3), {1, 2}, b"bytes", 2**70, None, Intruder()],
    }
    for protocol in (2, 4):
        torch.save(checkpoint, folder / f"zip{protocol}.pt", pickle_protocol=protocol)
    for protocol in (2, 5):
        old = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": False}
        torch.save(checkpoint, folder / f"plain{protocol}.pt", **old)

    layer = torch.nn.Linear(4, 3, bias=False)
    layer.weight.data = table
    torch.save(torch.nn.Sequential(layer), folder / "module.pt")
    one, two, three, four, five = torch.arange(1.0, 6.0)
    containers = {
        "pair": Pair(one, two),
        "queue": collections.deque([three]),
        "options": argparse.Namespace(scale=four),
        "by_loss": {0.5: five},
    }
    torch.save(containers, folder / "containers.pt")
    torch.save({"0.weight": table, "waves": table * 1j}, folder / "complex.pt")
    # A GPU's tensors differ in the file by this tag alone.
    torch.serialization.register_package(0, lambda storage: "cuda:0", lambda *_: None)
    torch.save({"0.weight": table}, folder / "gpu.pt")


def image_files(folder):
    """Pillow's own reading of each goes into pillow.npz."""
    draws = np.random.default_rng(0)
    rgba = Image.fromarray(draws.integers(256, size=(5, 7, 4), dtype=np.uint8))
    rgb = rgba.convert("RGB")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        rgba.convert("RGB" if mode == "P" else mode).convert(mode).save(folder / f"{mode}.png")
    rgb.quantize(4).save(folder / "keyed.png", transparency=1)
    Image.fromarray(draws.integers(65536, size=(5, 7), dtype=np.uint16)).save(folder / "deep.png")
    for mode in ("L", "RGB", "CMYK"):
        rgb.convert(mode).save(folder / f"{mode}.jpg", progressive=mode == "L")
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        rgb.save(folder / f"turned{orientation}.{'jpg' if orientation == 6 else 'png'}", exif=exif)

    def as_read(path):
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode in ("P", "CMYK"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        full = {"1": 1, "I;16": 65535}.get(image.mode, 255)
        return (np.atleast_3d(image).transpose(2, 0, 1) / full).astype(np.float32)

    files = sorted(path for path in folder.iterdir() if path.suffix != ".npz")
    np.savez_compressed(folder / "pillow.npz", **{path.name: as_read(path) for path in files})


for write in (sparse_files, torch_files, image_files):
    write(Path(sys.argv[1]) / write.__name__.replace("_files", "").replace("image", "images"))
