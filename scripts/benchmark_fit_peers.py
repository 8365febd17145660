"""What one would write with timm in place of `vitlt fit` and `vitlt predict`, for `benchmark_fit.py`.

The probe estimates its accuracy by five stratified folds. The ResNet holds out a random fifth.
"""

import argparse
import csv
import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder

_EPOCHS, _RESNET_SIZE = 6, 160  # which takes about as long as `vitlt fit`


def network(peer: str, classes: int, pretrained: bool) -> torch.nn.Module:
    if peer == "probe":
        return timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained, img_size=224, num_classes=classes)
    return timm.create_model("resnet18.a1_in1k", pretrained, num_classes=classes).to(memory_format=torch.channels_last)


def images(peer: str, folder: Path, training: bool = False) -> ImageFolder:
    size = 224 if peer == "probe" else _RESNET_SIZE
    steps = [transforms.Resize((size, size), transforms.InterpolationMode.BICUBIC)]
    steps += [transforms.RandomHorizontalFlip()] * training
    normalise = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    return ImageFolder(folder, transforms.Compose([*steps, transforms.ToTensor(), normalise]))


@torch.inference_mode()
def outputs(model: torch.nn.Module, data: Dataset) -> np.ndarray:
    return torch.cat([model.eval()(batch) for batch, _ in DataLoader(data, 8)]).numpy()


def fit_probe(data: ImageFolder) -> tuple[torch.nn.Module, float]:
    model, labels = network("probe", 0, True), np.array(data.targets)
    features, head, log_counts = outputs(model, data), LogisticRegression(max_iter=1000), np.log(np.bincount(labels))
    held_out = np.log(cross_val_predict(head, features, labels, method="predict_proba") + 1e-30) - log_counts
    head.fit(features, labels)
    # Of two classes, scikit-learn keeps only the second one's row.
    weight, bias = (np.concatenate([0 * x[: len(log_counts) - len(x)], x]) for x in (head.coef_, head.intercept_))
    model.reset_classifier(len(log_counts))
    model.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias - log_counts)})
    return model, balanced_accuracy_score(labels, held_out.argmax(1))


def fit_resnet(data: ImageFolder) -> tuple[torch.nn.Module, float]:
    model, labels = network("resnet18", len(data.classes), True), np.array(data.targets)
    held, rows = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 5])
    log_counts = torch.tensor(np.bincount(labels[rows], minlength=len(data.classes)) + 0.5).log().float()
    batches = DataLoader(Subset(images("resnet18", data.root, True), rows), 32, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, _EPOCHS * len(batches))
    for _ in range(_EPOCHS):
        for batch, targets in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(batch) + log_counts, targets).backward()
            optimizer.step()
            schedule.step()
    return model, balanced_accuracy_score(labels[held], outputs(model, Subset(data, held)).argmax(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=("probe", "resnet18"))
    parser.add_argument("command", choices=("fit", "predict"))
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--workdir", type=Path)
    arguments = parser.parse_args()
    peer, workdir = arguments.peer, arguments.workdir or arguments.paths[0]
    data = images(peer, arguments.paths[-1])
    if arguments.command == "fit":
        torch.manual_seed(0)
        model, estimate = (fit_probe if peer == "probe" else fit_resnet)(data)
        workdir.mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), workdir / "model.pt")
        (workdir / "result.json").write_text(json.dumps({"balanced_top1": estimate, "classes": data.classes}))
        return
    classes = json.loads((workdir / "result.json").read_text())["classes"]
    model = network(peer, len(classes), False)
    model.load_state_dict(torch.load(workdir / "model.pt"))
    rows = [(path, classes[i]) for (path, _), i in zip(data.samples, outputs(model, data).argmax(1), strict=True)]
    csv.writer(sys.stdout).writerows([("path", "label"), *rows])


if __name__ == "__main__":
    main()
