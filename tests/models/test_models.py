from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, random_variables
from hypothesis import given, settings
from hypothesis import strategies as st

from vitlt.config.models import MODELS, ResNet
from vitlt.models import ModelSpec, build_model, kernels, parts, variable_shapes, vit
from vitlt.system import backend


@pytest.mark.parametrize(
    "spec,size,classes,parameters",
    [
        (ModelSpec("resnet32"), 32, 10, 464_154),
        (ModelSpec("resnet32"), 32, 100, 470_004),
        (ModelSpec("resnet50"), 224, 1000, 25_557_032),
        (ModelSpec("deit_t"), 224, 10, 5_526_346),
        (ModelSpec("deit_t", patch=4), 32, 10, 5_362_762),
        (ModelSpec("deit_s"), 224, 1000, 22_050_664),
    ],
)
def test_parameter_counts_are_the_published_ones(spec, size, classes, parameters):
    params = variable_shapes(build_model(spec, classes), size)["params"]
    assert set(params) == {"embed", "backbone", "head"}
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == parameters
    assert parameters <= 1e6 * MODELS[spec.name].million_parameters < 1.05 * parameters


def value_and_gradients(function, *arguments):
    def with_gradients(*arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, *pull_back(jnp.cos(jnp.arange(value.size)).astype(value.dtype).reshape(value.shape))

    return backend.jit(with_gradients)(*arguments)


def assert_matches_plain(function, arguments, tolerance):
    tuned = value_and_gradients(function, *arguments)
    with kernels.plain():
        plain = value_and_gradients(function, *arguments)
    for ours, theirs in zip(tuned, plain, strict=True):
        ours, theirs = np.asarray(ours, np.float32), np.asarray(theirs, np.float32)
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


@settings(max_examples=8)
@given(st.integers(4, 13), st.integers(4, 13), st.sampled_from([(3, 1), (3, 1), (3, 2), (1, 1), (1, 2)]))
def test_tuned_convolutions_and_their_gradients_are_xlas(height, width, shape):
    random, (size, stride) = np.random.RandomState(0), shape
    arguments = np.float32(random.randn(2, height, width, 16)), np.float32(random.randn(size, size, 16, 5))
    assert_matches_plain(lambda x, kernel: kernels.convolve(x, kernel, stride, False), arguments, 2e-5)


@pytest.mark.parametrize(("batch", "images"), [(12, 3), (10, 1), (7, 7)])
def test_convolutions_in_parts_are_xlas(monkeypatch, batch, images):
    monkeypatch.setattr(parts, "command_cores", lambda: 2)
    monkeypatch.setattr(parts, "_PART_BYTES", 0)  # so a part is as large as the 36 x 16 x 8 transformed weights
    assert parts.size(batch, 8 * 12 * 16, 36 * 16 * 8) == images
    random = np.random.RandomState(0)
    arguments = np.float32(random.randn(batch, 7, 12, 16)), np.float32(random.randn(3, 3, 16, 8))
    assert_matches_plain(lambda x, kernel: kernels.convolve(x, kernel, 1, False), arguments, 2e-5)


def test_a_tuned_imagenet_resnet_and_its_gradients_are_the_plain_ones(monkeypatch):
    monkeypatch.setitem(MODELS, "resnet50", replace(MODELS["resnet50"], shape=ResNet("bottleneck", (1,))))
    monkeypatch.setattr(kernels, "_MANY_ROWS", 8)
    monkeypatch.setattr(kernels, "_PART_ROWS", 8)
    model = build_model(ModelSpec("resnet50"), 3)
    variables, images = random_variables(model, 18), np.float32(np.random.RandomState(0).randn(4, 18, 15, 3))
    weights, shape = jax.tree.flatten(variables["params"])

    def logits(images, *weights):
        return model.apply(variables | {"params": jax.tree.unflatten(shape, weights)}, images)

    assert_matches_plain(logits, (images, *weights), 1e-4)


def test_half_precision_products_and_attention_agree_with_the_plain_ones():
    random = np.random.RandomState(0)
    assert_matches_plain(lambda x, w: kernels.matmul(x, w, True), np.float32(random.randn(2, 32, 32)), 2e-2)
    assert_matches_plain(kernels.attention, jnp.asarray(random.randn(3, 2, 65, 3, 64), jnp.bfloat16), 3e-2)


@pytest.mark.parametrize("tokens", [16, 17])
def test_the_padding_that_cudnn_needs_changes_neither_attention_nor_its_gradients(tokens, monkeypatch):
    fused = jax.nn.dot_product_attention

    def without_cudnn(q, k, v, implementation, **lengths):
        assert q.shape[1] % 2 == k.shape[1] % 2 == 0
        return fused(q, k, v, **lengths)

    monkeypatch.setattr(jax.nn, "dot_product_attention", without_cudnn)
    arguments = np.float32(np.random.RandomState(0).randn(3, 2, tokens, 3, 8))
    padded, plain = (value_and_gradients(each, *arguments) for each in (kernels._cudnn_attention, kernels.attention))
    assert_close(padded, plain, 1e-5)


def test_drop_path_rises_over_the_blocks_and_keeps_the_mean():
    scales = np.asarray(vit.path_scales(jax.random.split(jax.random.key(0), 20_000), 3, 0.1)).reshape(3, -1)
    assert (scales == 0).mean(1) == pytest.approx([0, 0.05, 0.1], abs=0.005)
    assert scales.mean(1) == pytest.approx(1, abs=0.005)
