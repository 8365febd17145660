"""PyTorch's side of the benchmark: as the paper's users run it, or tuned."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import psutil
import timm.data
import timm.optim
import torch
from benchmark_contender import Contender
from ml_collections import ConfigDict
from PIL import Image
from torch_models import torch_model
from torch_quick import NormedMuon, QuickNet
from torchvision import transforms

from vitlt.config import quick
from vitlt.config.models import MODELS
from vitlt.system.host import cpu_count


def training_transform(config: ConfigDict) -> Callable[[Image.Image], torch.Tensor]:
    size, normalise = (
        config.input.size,
        [transforms.ToTensor(), transforms.Normalize(config.input.mean, config.input.std)],
    )
    crop = (
        transforms.RandomCrop(size, padding=4) if config.augment.crop == "pad" else transforms.RandomResizedCrop(size)
    )
    if not config.augment.randaugment:
        return transforms.Compose([crop, transforms.RandomHorizontalFlip(), *normalise])
    deit = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
    transform = timm.data.create_transform(size, is_training=True, **deit)
    if config.augment.crop == "pad":
        transform.transforms[0] = crop
    return transform


class Pictures(torch.utils.data.Dataset):
    """Endless, so that the loader never restarts while it is timed."""

    def __init__(self, pixels: np.ndarray, labels: np.ndarray, transform: Callable[[Image.Image], Any]) -> None:
        self.pixels, self.labels, self.transform = pixels, labels, transform

    def __len__(self) -> int:
        return 2**30

    def __getitem__(self, i: int) -> tuple[torch.Tensor, int]:
        i %= len(self.labels)
        return self.transform(Image.fromarray(self.pixels[i])), int(self.labels[i])


class Torch(Contender):
    """Both peers have channels last, and bfloat16 where the hardware is fast at it, and evaluate prepared tensors.

    The tuned one adds `torch.compile` and a fused optimiser, and is spared augmentation altogether: it trains on
    batches that are already on the device.
    """

    def __init__(self, spec: str, tuned: bool) -> None:
        super().__init__(spec, not torch.cuda.is_available())
        config, self.device = self.config, "cpu" if self.on_cpu else "cuda"
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
        self.half = torch.cpu._is_avx512_bf16_supported() if self.on_cpu else torch.cuda.is_bf16_supported(False)
        shape, model = MODELS[config.model.name].shape, config.model
        if model.name == quick.MODEL:
            self.model = QuickNet(shape.widths, self.classes)
        else:
            self.model = torch_model(model.name, self.classes, config.input.size, model.patch, model.drop_path)
        self.model.to(self.device, memory_format=torch.channels_last)
        self.forward = (
            torch.compile(self.model, mode=None if self.on_cpu else "reduce-overhead") if tuned else self.model
        )
        options = {"lr": 1e-4, "weight_decay": config.optim.weight_decay, "fused": tuned or None}
        if config.optim.name == "sgd":
            self.optimizer = torch.optim.SGD(self.model.parameters(), momentum=0.9, **options)
        elif config.optim.name == "normed_muon":
            self.optimizer = NormedMuon(self.model, config.optim.lr, config.optim.momentum, tuned)
        else:
            self.optimizer = timm.optim.create_optimizer_v2(self.model, "adamw", **options)
        self.batches = self._loaded(workers=0 if tuned else cpu_count())
        self.prepared = next(self.batches)
        if tuned:
            self.batches = itertools.repeat(self.prepared)

    def _loaded(self, workers: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        pictures = Pictures(self.pixels, self.labels, training_transform(self.config))
        loader = torch.utils.data.DataLoader(
            pictures, self.config.batch_size, num_workers=workers, pin_memory=not self.on_cpu
        )
        mix = (
            timm.data.Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=self.classes)
            if self.config.augment.mixup
            else None
        )
        for batch in loader:
            images, targets = (tensor.to(self.device, non_blocking=True) for tensor in batch)
            images, targets = mix(images, targets) if mix else (images, targets)
            yield images.contiguous(memory_format=torch.channels_last), targets

    def train(self) -> int:
        images, targets = next(self.batches)
        self.model.train()
        with torch.autocast(self.device, torch.bfloat16, enabled=self.half):
            loss = torch.nn.functional.cross_entropy(self.forward(images), targets)
        loss.backward()
        if self.config.optim.clip:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.config.optim.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return len(images)

    def evaluate(self) -> int:
        self.model.eval()
        with torch.no_grad(), torch.autocast(self.device, torch.bfloat16, enabled=self.half):
            return len(self.forward(self.prepared[0]))

    def wait(self) -> None:
        if not self.on_cpu:
            torch.cuda.synchronize()

    def settle(self) -> None:
        """The loader refills its queue meanwhile, off the clock."""
        for _ in range(25):
            if psutil.cpu_percent(0.2) < 25:
                break

    def device_peak_bytes(self) -> int:
        return torch.cuda.max_memory_allocated()
