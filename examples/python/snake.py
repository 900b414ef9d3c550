"""The Python half of the layer in snake_layer.cpp. `python -m snake` checks it, and trains it."""

from typing import Any

import snake_layer
import torch
from torch import Tensor, nn


class SnakeFunction(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Tensor, frequency: Tensor) -> Tensor:
        # PyTorch then refuses the backward pass, if either is changed in place before it.
        context.save_for_backward(x, frequency)
        return snake_layer.forward(x, frequency)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, ...]:
        return tuple(snake_layer.backward(dy, *context.saved_tensors))


class Snake(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequency = nn.Parameter(torch.linspace(1, 3, width))

    def forward(self, x: Tensor) -> Tensor:
        return SnakeFunction.apply(x, self.frequency)


def main() -> None:
    torch.manual_seed(0)
    inputs = (torch.randn(4, 3), 1 + torch.rand(3))
    torch.autograd.gradcheck(SnakeFunction.apply, [x.double().requires_grad_() for x in inputs])

    model = nn.Sequential(nn.Linear(1, 32), Snake(32), nn.Linear(32, 1))
    x = torch.linspace(-3, 3, 200)[:, None]
    adam = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(500):
        adam.zero_grad()
        loss = nn.functional.mse_loss(model(x), torch.sin(3 * x))
        loss.backward()
        adam.step()
    print(f"gradcheck passed; the squared error of a wave is {loss.item():.2g}")
    if not loss.item() < 1e-2:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
