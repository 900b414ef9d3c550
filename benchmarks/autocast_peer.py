"""Usage: autocast_peer.py THREADS bf16. The workload `bf16` in PyTorch, under autocast."""

import sys

import torch
from timing import fastest_microseconds
from torch import nn


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    net = nn.Sequential()
    for _ in range(4):
        net.extend([nn.Linear(1024, 1024), nn.GELU()])
    batch = torch.randn(512, 1024)
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-6, fused=True)

    def step() -> None:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            outputs = net(batch)
        torch.mean(outputs.float() ** 2).backward()
        optimizer.step()
        optimizer.zero_grad()

    print(f"bf16 {fastest_microseconds(step):.1f}")


if __name__ == "__main__":
    main()
