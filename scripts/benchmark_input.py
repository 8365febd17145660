"""Times reading real JPEGs, in turn with timm on the same cores. Needs the `oracle` extra.

    python scripts/benchmark_input.py PHOTOS                # the training pipeline, with the DeiT recipe
    python scripts/benchmark_input.py PHOTOS --predict RUN  # `vitlt predict` against the same model in timm

PHOTOS has a folder of images for each class. The pipeline is timed on the host alone: vitlt leaves all but
decoding and cropping to the device, and `benchmark.py` counts that part in the step.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from vitlt.system.host import cpu_count

BATCH, STEPS = 64, 24


def vitlt_pipeline(photos: str, repeats: int) -> Callable[[], None]:
    from vitlt.config import load_config
    from vitlt.training import feed
    from vitlt.training.plan import Plan
    from vitlt.training.run import dataset_for

    config = load_config(f"custom:deit_s,batch_size={BATCH},data.repeats={repeats}")
    plan = Plan(config, dataset_for(config, photos))

    def run() -> None:
        for _ in feed.batches(plan, plan.spans[0], [range(step, step + 1) for step in range(STEPS)], "stream"):
            pass

    return run


def timm_pipeline(photos: str) -> Callable[[], None]:
    import timm.data
    import torch

    # With its prefetcher timm also leaves normalising and erasing to the device, so its workers give bytes.
    deit = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "use_prefetcher": True}
    images = timm.data.ImageDataset(photos, transform=timm.data.create_transform(224, is_training=True, **deit))
    sampler = torch.utils.data.RandomSampler(images, replacement=True, num_samples=BATCH * STEPS)
    options = {"num_workers": cpu_count(), "collate_fn": timm.data.loader.fast_collate, "persistent_workers": True}
    loader = torch.utils.data.DataLoader(images, BATCH, sampler=sampler, **options)

    def run() -> None:
        for _ in loader:
            pass

    return run


def predict_in_timm(photos: str, exported: str) -> None:
    import timm.data
    import torch
    from safetensors import safe_open
    from safetensors.torch import load_file

    metadata = safe_open(exported, "pt").metadata()
    model = timm.create_model(**json.loads(metadata["timm"])).eval()
    model.load_state_dict(load_file(exported))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device, memory_format=torch.channels_last)
    images = timm.data.ImageDataset(
        photos, transform=timm.data.create_transform(**json.loads(metadata["preprocessing"]))
    )
    with torch.inference_mode(), torch.autocast(device, enabled=device == "cuda"):
        for batch, _ in torch.utils.data.DataLoader(images, 16 if device == "cpu" else 128, num_workers=cpu_count()):
            print(model(batch.to(device, memory_format=torch.channels_last)).softmax(1).max(1))


def command(*arguments: object) -> Callable[[], None]:
    def run() -> None:
        subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)

    return run


def compare(sides: dict[str, Callable[[], None]], repeats: int, images: int) -> None:
    """The last side is the one to beat."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(repeats):
        for name, run in sides.items():
            began = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - began)
    peer = list(sides)[-1]
    for name, times in seconds.items():
        ratios = [theirs / ours for ours, theirs in zip(times, seconds[peer], strict=True)]
        spread = f"{median(ratios):.2f} × {peer} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name}: {median(times):.1f} s, {images / median(times):,.0f} images/s; {spread}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("--predict", metavar="RUN")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--in_timm", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    photos = arguments.photos
    if arguments.in_timm:
        predict_in_timm(photos, arguments.in_timm)
    elif arguments.predict:
        from vitlt.data.listing import images_under

        with tempfile.TemporaryDirectory() as folder:
            command("-m", "vitlt.main", "export", arguments.predict, exported := Path(folder) / "model.safetensors")()
            ours = "-m", "vitlt.main", "predict", arguments.predict, photos
            sides = {"vitlt predict": command(*ours), "with --int8": command(*ours, "--int8")}
            sides["timm"] = command(__file__, photos, "--in_timm", exported)
            compare(sides, arguments.repeats, len(list(images_under(photos))))
    else:
        theirs = timm_pipeline(photos)
        theirs()  # its workers fork now, before JAX has threads
        sides = {"vitlt": vitlt_pipeline(photos, 3), "vitlt without repeated augmentation": vitlt_pipeline(photos, 1)}
        sides["vitlt"]()
        compare(sides | {"timm": theirs}, arguments.repeats, BATCH * STEPS)


if __name__ == "__main__":
    main()
