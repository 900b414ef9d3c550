"""Exchanges weights and files with spool. Usage: exchange.py PATH_OF_EXCHANGE_PROGRAM."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 6)
        self.lstm = nn.LSTM(6, 5, num_layers=2, bidirectional=True)
        self.norm = nn.LayerNorm(10)
        self.out = nn.Linear(10, 3)

    def forward(self, ids):
        return self.out(self.norm(self.lstm(self.embed(ids))[0]))


def check(folder):
    models = {
        "tagger": (Tagger().eval(), torch.randint(20, (7, 2))),
        "transformer": (nn.TransformerEncoderLayer(8, 2, 16).eval(), torch.randn(7, 2, 8)),
    }
    for name, (model, x) in models.items():
        (folder / name).mkdir()
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        np.save(folder / name / "input.npy", x.numpy())
        save_file(model.state_dict(), folder / name / "torch.safetensors")
    kinds = ["?", "i1", "u1", ">i2", "<u2", "i4", ">u4", "i8", "u8", "<f2", ">f2", "f4", ">f8"]
    arrays = {f"größe {kind}": np.arange(6).astype(kind).reshape(2, 3).T for kind in kinds}
    arrays |= {"scalar": np.float32(2), "empty": np.zeros((0, 3))}
    np.savez_compressed(folder / "arrays.npz", **arrays)
    torch.save(models["tagger"][0].state_dict(), folder / "pickled.pt")

    subprocess.run([sys.argv[1], folder], check=True)

    for name, (model, x) in models.items():
        outputs = np.load(folder / name / "outputs.npz")
        to_spool = np.abs(model(x).numpy() - outputs["torch"]).max()
        model.load_state_dict(load_file(folder / name / "spool.safetensors"))
        to_torch = np.abs(model(x).numpy() - outputs["spool"]).max()
        print(f"{name}: {to_spool:.1e} apart on PyTorch's weights, {to_torch:.1e} on spool's")
        assert max(to_spool, to_torch) < 1e-5
    echo = np.load(folder / "echo.npz")
    assert all(np.array_equal(echo[name], array) for name, array in arrays.items())
    unpickled = load_file(folder / "unpickled.safetensors")
    assert all(x.equal(unpickled[name]) for name, x in torch.load(folder / "pickled.pt").items())

    log = EventAccumulator(str(folder / "log")).Reload()
    assert [(e.step, e.value) for e in log.Scalars("größe/loss")] == [(3, 0.5)]
    histogram = log.Histograms("weights")[0].histogram_value
    assert (histogram.min, histogram.max, histogram.sum, sum(histogram.bucket)) == (
        0,
        99,
        4950,
        100,
    )
    print("NumPy's arrays came back equal, and TensorBoard read the log")


with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
    torch.manual_seed(0)
    check(Path(temporary))
