import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from vitlt.config import load_config
from vitlt.runs import checkpoint
from vitlt.runs.folder import RunDir
from vitlt.training.plan import Plan
from vitlt.training.run import dataset_for, train

ROOT = Path(__file__).parent.parent
TINY = ROOT / "tests" / "tiny.py"
# The tiny models on a folder of images, with a resized crop from the files.
ON_PHOTOS = "data.source=custom,rho=None,input.size=16,augment.crop=resized,augment.min_area=0.5,batch_size=8"


def tiny_plan(words, data_dir=None):
    config = load_config(f"{TINY}:{words}")
    return Plan(config, dataset_for(config, data_dir))


def train_tiny(words, folder, data_dir=None, **options):
    return train(tiny_plan(words, data_dir), folder, **options)


def saved(run, step=None):
    run = run if isinstance(run, RunDir) else RunDir(run)
    return checkpoint.restore(run, run.checkpoint_steps()[-1] if step is None else step)


def bit_identical(ours, theirs):
    pairs = jax.tree.map(lambda a, b: np.asarray(a).tobytes() == np.asarray(b).tobytes(), ours, theirs)
    return all(jax.tree.leaves(pairs))


def assert_close(ours, theirs, atol):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol, rtol=0), ours, theirs)


def start(*arguments, **options):
    command = [sys.executable, "-m", "vitlt.main", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def write_photos(folder, counts, seed=0, suffix="png"):
    """Noisy pictures of several sizes, with a colour for each class."""
    random = np.random.RandomState(seed)
    for label, (name, count) in enumerate(counts.items()):
        (folder / name).mkdir(parents=True, exist_ok=True)
        colour = np.random.RandomState(label).randint(0, 196, 3)
        for i in range(count):
            pixels = colour + random.randint(0, 60, (*random.randint(20, 40, 2), 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{i:03}.{suffix}")
    return folder


def photograph(height, width):
    """Part of a photograph that ships with scikit-learn."""
    from sklearn.datasets import load_sample_image

    return Image.fromarray(load_sample_image("china.jpg")).resize((width, height), Image.Resampling.BICUBIC)


def random_variables(model, size, seed=0):
    """Unlike fresh weights, these have no zeros and ones that could hide a mistake."""
    from vitlt.models import variable_shapes

    random = np.random.RandomState(seed)

    def draw(path, leaf):
        name = path[-1].key
        if name == "kernel":
            return random.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape).astype(np.float32)
        values = random.uniform(0.5, 1.0, leaf.shape) if name in ("scale", "var") else random.normal(0, 0.1, leaf.shape)
        return values.astype(np.float32)

    return jax.tree.map_with_path(draw, variable_shapes(model, size))
