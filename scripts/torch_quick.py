"""The quick network and its optimiser in PyTorch, to check and time vitlt's against."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from vitlt.models.quicknet import NOISE_FLOOR, PATCH_AXES


class Layer(nn.Module):
    def __init__(self, inputs: int, width: int, pooled: bool) -> None:
        super().__init__()
        self.conv, self.bn = nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)
        self.pool = nn.MaxPool2d(2, ceil_mode=True) if pooled else nn.Identity()
        self.bn.weight.requires_grad = False

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.gelu(self.bn(self.pool(self.conv(x))))


class QuickNet(nn.Module):
    def __init__(self, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.tensor(PATCH_AXES).reshape(2, 2, 3, 12).permute(3, 2, 0, 1).contiguous())
        self.bn = nn.BatchNorm2d(12, NOISE_FLOOR, affine=False)
        self.layers = nn.Sequential()
        for inputs, width in pairwise((24, *widths)):
            self.layers.extend([Layer(inputs, width, pooled=True), Layer(width, width, pooled=False)])
        self.fc = nn.Linear(widths[-1], classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.bn(functional.conv2d(functional.pad(x, (0, 1, 0, 1), "replicate"), self.axes))
        return self.fc(self.layers(functional.gelu(torch.cat([x, -x], 1))).amax((2, 3)))


def muon_update(
    kernel: torch.Tensor, velocity: torch.Tensor, gradient: torch.Tensor, lr: float, momentum: float
) -> None:
    velocity.mul_(momentum).add_(gradient)
    x = (gradient + momentum * velocity).flatten(1)
    x = x / (x.norm() + 1e-8)
    for _ in range(3):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    kernel.mul_(len(kernel) ** 0.5 / kernel.norm()).sub_(lr * x.reshape(kernel.shape))


class NormedMuon(torch.optim.Adam):
    """Adam's step for the biases and the head, and then Muon's for the kernels."""

    def __init__(self, model: QuickNet, lr: float, momentum: float, tuned: bool = False) -> None:
        groups = [
            {"params": [layer.bn.bias for layer in model.layers], "lr": lr / 10},
            {"params": list(model.fc.parameters()), "lr": lr / 100},
        ]
        super().__init__(groups, fused=tuned or None)
        self.kernels = [layer.conv.weight for layer in model.layers]
        self.velocities = [torch.zeros_like(kernel) for kernel in self.kernels]

        def update(gradients: Iterable[torch.Tensor]) -> None:
            for each in zip(self.kernels, self.velocities, gradients, strict=True):
                muon_update(*each, lr, momentum)

        self.update = torch.compile(update) if tuned else update

    @torch.no_grad()
    def step(self) -> None:
        super().step()
        self.update([kernel.grad for kernel in self.kernels])
        for kernel in self.kernels:
            kernel.grad = None
