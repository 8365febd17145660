import jax
import numpy as np
import pytest
from helpers import photograph, random_variables, train_tiny

from vitlt.config import load_config
from vitlt.config.checks import corrections
from vitlt.data.augment import AugmentSpec, augment
from vitlt.data.preprocess import InputSpec
from vitlt.errors import UserError
from vitlt.methods import optim
from vitlt.methods.schedules import OptimizerSpec
from vitlt.models import init_variables
from vitlt.models.quicknet import PATCH_AXES, quicknet
from vitlt.system import backend


def test_the_fixed_axes_leave_a_photographs_patches_nearly_uncorrelated():
    patches = np.asarray(photograph(64, 96), float).reshape(32, 2, 48, 2, 3).swapaxes(1, 2).reshape(-1, 12)

    def typical_correlation(x):
        return np.median(abs(np.corrcoef(x.T))[np.triu_indices(12, 1)])

    assert typical_correlation(patches) > 0.8 and typical_correlation(patches @ PATCH_AXES) < 0.1


def test_a_new_kernel_copies_its_inputs():
    kernel = init_variables(quicknet((32,), 2, False), 8, jax.random.key(0))["params"]["backbone"]["conv0_0"]["kernel"]
    np.testing.assert_array_equal(kernel[1, 1, :, :24], np.eye(24))
    assert abs(kernel[..., :24]).sum() == 24 and np.all(kernel[..., 24:])


def test_a_step_of_the_network_and_its_optimiser_is_pytorchs():
    torch = pytest.importorskip("torch")
    from torch_quick import NormedMuon, QuickNet

    model, twin = quicknet((8, 12), 3, False), QuickNet((8, 12), 3)
    variables, labels = random_variables(model, 10), np.arange(6) % 3
    images = np.float32(np.random.RandomState(1).randn(6, 10, 10, 3))  # its maps have odd sides

    def paired(params):
        yield from ((params["head"]["kernel"].T, twin.fc.weight), (params["head"]["bias"], twin.fc.bias))
        for name, layer in zip(("0_0", "1_0", "1_1"), twin.layers, strict=True):
            yield params["backbone"][f"conv{name}"]["kernel"].transpose(3, 2, 0, 1), layer.conv.weight
            yield params["backbone"][f"bn{name}"]["bias"], layer.bn.bias

    def loss(params):
        logits, _ = model.apply(variables | {"params": params}, images, ("embed", "backbone"), mutable="batch_stats")
        return -jax.nn.log_softmax(logits)[np.arange(6), labels].mean()

    def step(params):
        optimizer = optim.optimizer(OptimizerSpec("normed_muon", momentum=0.6), 0.2)
        return jax.tree.map(
            jax.numpy.add, params, optimizer.update(jax.grad(loss)(params), optimizer.init(params), params)[0]
        )

    for ours, theirs in paired(variables["params"]):
        theirs.data = torch.tensor(ours).contiguous()
    torch.nn.functional.cross_entropy(twin(torch.tensor(images).permute(0, 3, 1, 2)), torch.tensor(labels)).backward()
    NormedMuon(twin, 0.2, 0.6).step()
    for ours, theirs in paired(backend.jit(step)(variables["params"])):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-4)


def test_quick_combines_with_method_words_and_not_with_another_model():
    assert corrections(load_config("cifar100_lt:quick")) == ["re-sampling", "the la loss"]
    assert corrections(load_config("cifar10_lt:quick,drw")) == ["reweighting"]
    with pytest.raises(UserError, match="both choose the model"):
        load_config("cifar10_lt:quick,resnet32")


def test_quick_learns_the_rare_digits(tmp_path):
    result = train_tiny("quick,epochs=3", tmp_path).result()
    assert min(result["many"], result["few"]) > 0.7


def test_jitter_scales_brightness_and_contrast_within_its_strength():
    images = np.broadcast_to(np.uint8([80, 120])[:, None, None], (200, 2, 2, 3))
    keys, inputs = jax.random.split(jax.random.key(0), 200), InputSpec(2, (0, 0, 0), (1, 1, 1))
    seen = 255 * np.asarray(jax.jit(lambda: augment(keys, images, None, AugmentSpec(jitter=0.2), inputs))())
    brightness = seen.mean((1, 2, 3)) / 100
    for factor in (brightness, np.ptp(seen, axis=(1, 2, 3)) / 40 / brightness):
        assert (factor.min(), factor.max()) == pytest.approx((0.8, 1.2), abs=0.02)
