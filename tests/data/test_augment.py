"""Each augmentation against its original. Tolerances are in grey levels out of 255."""

import random

import jax
import numpy as np
import pytest
from helpers import photograph
from PIL import Image
from scipy import stats

from vitlt.data.augment import crops, for_evaluation, randaugment
from vitlt.data.augment.erase import random_erase
from vitlt.data.augment.mix import mix
from vitlt.data.preprocess import CROP_DRAWS, InputSpec, crop_box, fit
from vitlt.system import backend

KEYS = jax.random.split(jax.random.key(0), 2000)
apply_operation = backend.jit(randaugment.apply_operation)


def levels_apart(ours, theirs):
    return np.abs(np.asarray(ours, float) - np.asarray(theirs, float))


def alike(ours, theirs):
    return stats.ks_2samp(np.ravel(ours), np.ravel(theirs)).pvalue > 0.001


@pytest.mark.parametrize("name", randaugment.OPERATIONS)
@pytest.mark.parametrize("magnitude,sign", [(9.0, 1), (8.3, -1), (10.0, 1), (2.0, -1)])
def test_each_randaugment_operation_is_within_one_level_of_timms(name, magnitude, sign, monkeypatch):
    original = pytest.importorskip("timm.data.auto_augment")
    monkeypatch.setattr(original, "_randomly_negate", lambda value: sign * value)
    (timm_name,) = (
        n for n in original._RAND_INCREASING_TRANSFORMS if n.removesuffix("Increasing").removesuffix("Rel") == name
    )
    hparams = {"img_mean": (124, 116, 104), "interpolation": Image.Resampling.BICUBIC}
    image = photograph(48, 48).point(lambda value: 20 + value * 3 // 4)  # leaves the contrast something to gain
    ours = apply_operation(np.asarray(image), randaugment.OPERATIONS.index(name), sign * magnitude / 10)
    assert levels_apart(ours, original.AugmentOp(timm_name, 1.0, magnitude, hparams)(image)).max() <= 1


def test_randaugment_as_a_whole_changes_images_as_timms_does():
    original = pytest.importorskip("timm.data.auto_augment")
    random.seed(0)
    np.random.seed(0)
    image = photograph(16, 16)
    transform = original.rand_augment_transform(
        "rand-m9-mstd0.5-inc1", {"img_mean": (124, 116, 104), "interpolation": 3}
    )
    ours = backend.jit(jax.vmap(lambda key: randaugment.randaugment(key, jax.numpy.asarray(image), 2, 9.0)))(KEYS)
    assert alike(
        *(levels_apart(each, image).mean((1, 2, 3)).round() for each in (ours, [transform(image) for _ in KEYS]))
    )


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear"])
@pytest.mark.parametrize("side,box,size", [(32, (3, 5, 11, 14), 224), (96, (0, 10, 90, 70), 32)])
def test_a_resized_crop_is_within_one_level_of_pillows(side, box, size, interpolation):
    image, (top, left, height, width) = photograph(side, side), box
    theirs = image.crop((left, top, left + width, top + height)).resize(
        (size, size), Image.Resampling[interpolation.upper()]
    )
    assert levels_apart(crops.resize_box(np.asarray(image), np.float32(box), size, interpolation), theirs).max() <= 1


@pytest.mark.parametrize("height,width", [(32, 32), (375, 500), (20, 400)])
def test_crop_boxes_are_distributed_as_torchvisions(height, width):
    torch, transforms = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms")
    torch.manual_seed(0)
    blank = Image.new("L", (width, height))
    theirs = np.array([transforms.RandomResizedCrop.get_params(blank, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1000)])
    ours = np.array(
        [crop_box(draws, height, width, 0.08) for draws in np.random.RandomState(0).rand(1000, *CROP_DRAWS)]
    )
    assert all(alike(a, b) for a, b in zip(ours.T, theirs.T, strict=True))


@pytest.mark.parametrize("height,width", [(32, 32), (375, 500), (501, 333)])
def test_the_evaluation_view_is_within_one_level_of_torchvisions(height, width):
    transforms = pytest.importorskip("torchvision.transforms")
    image, inputs = photograph(height, width), InputSpec(224, (0, 0, 0), (1, 1, 1), eval_crop=0.875)
    theirs = transforms.CenterCrop(224)(transforms.Resize(256, transforms.InterpolationMode.BICUBIC)(image))
    assert levels_apart(fit(image, inputs), theirs).max() <= 1
    if height == width:
        assert levels_apart(255 * for_evaluation(np.asarray(image)[None], inputs)[0], theirs).max() <= 1.001


def test_a_padded_crop_is_every_shift_over_black():
    image = np.arange(1, 49, dtype=np.uint8).reshape(4, 4, 3)
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)))
    found = {crop.tobytes() for crop in np.asarray(jax.vmap(lambda key: crops.padded_crop(key, image, 1))(KEYS))}
    assert found == {padded[y : y + 4, x : x + 4].tobytes() for y in range(3) for x in range(3)}


def test_erasing_is_distributed_as_timms():
    torch, original = pytest.importorskip("torch"), pytest.importorskip("timm.data.random_erasing")
    random.seed(0)
    theirs = original.RandomErasing(0.25, mode="pixel", device="cpu")(torch.zeros(len(KEYS), 3, 32, 32)).numpy()
    ours = np.asarray(backend.jit(jax.vmap(lambda key: random_erase(key, jax.numpy.zeros((32, 32, 3)), 0.25)))(KEYS))
    assert alike((ours != 0).mean((1, 2, 3)), (theirs != 0).mean((1, 2, 3)))
    assert ours[ours != 0].std() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("mixup,cutmix", [(0.8, 0.0), (0.0, 1.0), (0.8, 1.0)])
def test_mixing_is_distributed_as_timms_and_its_share_is_that_of_the_pixels(mixup, cutmix):
    torch, original = pytest.importorskip("torch"), pytest.importorskip("timm.data.mixup")
    np.random.seed(0)
    pair = np.float32([1, 0])[:, None, None, None] * np.ones((32, 32, 3), np.float32)
    images, shares = backend.jit(jax.vmap(lambda key: mix(key, pair, mixup, cutmix)))(KEYS)
    np.testing.assert_allclose(np.asarray(images, float).mean((2, 3, 4)), np.stack([shares, 1 - shares], 1), atol=1e-5)
    mixer = original.Mixup(mixup, cutmix, label_smoothing=0, num_classes=2)
    assert alike(shares, [float(mixer(torch.zeros(2, 3, 32, 32), torch.arange(2))[1][0, 0]) for _ in KEYS])
