"""A config file with three very small models, so that tests compile and train in moments."""

import os

from vitlt.config import build, register_model

if "AS_IF_ON_GPU" in os.environ:  # vitlt then takes a GPU's path, on whatever devices there are
    import jax

    jax.default_backend = lambda: "gpu"


def tiny_vit(classes):
    from vitlt.models import Classifier, layers, vit

    encoder = vit.Encoder(depth=2, heads=2, mlp_ratio=1, drop_path=0.2, pool="token", half=False)
    return Classifier(vit.PatchEmbed(16, 4, "patch", False), encoder, layers.Dense(classes))


def tiny_cnn(classes):
    from vitlt.models import Classifier, layers, resnet

    return Classifier(
        resnet.CifarStem(False), resnet.Stages(resnet.BasicBlock, (1,), False, False), layers.Dense(classes)
    )


def tiny_mlp(classes, *, width=16):
    import mlp

    from vitlt.models import Classifier, layers

    return Classifier(mlp.Embed(), mlp.Hidden(width), layers.Dense(classes))


register_model("tiny_mlp", recipe="deit_t")(tiny_mlp)
register_model("tiny_vit", recipe="deit_t")(tiny_vit)
register_model("tiny_cnn", recipe="resnet32")(tiny_cnn)


def get_config(words=""):
    config = build(words, source="digits", model="tiny_vit", rho=10)
    # So that the tests' comparisons hold on a GPU too.
    config.deterministic, config.precision = "deterministic=" not in words, "float32"
    if "epochs=" not in words:
        config.epochs = 5
    return config
