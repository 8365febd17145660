import jax
import numpy as np
import pytest
from helpers import photograph, random_variables, train_tiny

import vitlt
from vitlt.config import load_config
from vitlt.config.checks import corrections
from vitlt.data.dataset import Dataset, Split
from vitlt.data.digits import read_digits
from vitlt.errors import UserError
from vitlt.methods import optim
from vitlt.methods.schedules import OptimizerSpec
from vitlt.models import init_variables
from vitlt.models.quicknet import PATCH_AXES, quicknet
from vitlt.system import backend
from vitlt.training.plan import Plan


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
        for name, layer in zip(("0_0", "0_1", "1_0", "1_1"), twin.layers, strict=True):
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


def test_a_mirrored_run_and_its_model_give_an_image_and_its_mirror_image_the_same_logits(tmp_path):
    run = train_tiny("tiny_mlp,augment.flip=True,input.mirrored=True", tmp_path)
    mirrored = read_digits().splits["test"].pixels[:, :, ::-1]
    np.testing.assert_allclose(vitlt.load(run.path).logits(mirrored), run.predictions()["logits"], atol=1e-4)
    assert [load_config(f"{data}_lt:quick").input.mirrored for data in ("cifar10", "digits")] == [True, None]


@pytest.mark.parametrize("images,steps", [(300, 2500 // 128), (6400, 50)])
def test_quick_gives_a_small_set_of_your_own_enough_steps(images, steps):
    dataset = Dataset(("a", "b"), {"train": Split(np.arange(images) % 2)})
    assert Plan(load_config("custom:quick"), dataset).order.steps_per_epoch == steps
