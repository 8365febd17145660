"""The PyTorch models that vitlt is checked and timed against. Their weights have the names that vitlt exports."""

import timm
import torch
from torch import nn
from torch.nn import functional

from vitlt.config.models import MODELS, vit_shape


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.zeros = (width - inputs) // 2
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, width // inputs, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        y += functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.zeros, self.zeros)) if self.zeros else x
        return y.relu_()


class ResNet32(nn.Module):
    """timm has no CIFAR ResNet with zero-padded shortcuts."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(BasicBlock(inputs, width), *(BasicBlock(width, width) for _ in range(4)))
            for inputs, width in ((16, 16), (16, 32), (32, 64))
        )
        self.fc = nn.Linear(64, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.fc(self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(x)).relu_()))).mean((2, 3)))


def torch_model(
    name: str, classes: int, size: int, patch: int | None = None, drop_path: float | None = None
) -> nn.Module:
    if name == "resnet32":
        return ResNet32(classes)
    options = {}
    if shape := vit_shape(name):
        options = {"img_size": size, "patch_size": patch, "drop_path_rate": drop_path or 0.0}
        options |= {
            "embed_dim": shape.width,
            "depth": shape.depth,
            "num_heads": shape.heads,
            "mlp_ratio": shape.mlp_ratio,
        }
    return timm.create_model(MODELS[name].timm, num_classes=classes, **options)
