"""Every field of a config, declared once. The ConfigDict, its checks and `docs/configuration.md` follow from this.

A new field's default must be what runs did without it, and must never change: at its default it is no part of a
run's identity.
"""

# One line for each field reads best, however long.
# ruff: noqa: E501

import math

from vitlt.config.models import IMAGENET_MEAN, IMAGENET_STD, is_resnet, vit_shape
from vitlt.config.recipes import NATIVE_SIZES
from vitlt.config.rules import (
    BELOW_ONE,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    UP_TO_ONE,
    Field,
    Rule,
    above_zero,
    between,
    once_set,
    one_of,
    triple,
    where,
)

SOURCES = ("cifar10", "cifar100", "digits", "imagenet", "imagenet_lt", "places_lt", "inat2018", "custom")
LOSSES = ("ce", "la", "focal", "ldam", "proco", "sade")

_RHO = Rule(lambda x: 1 <= x < math.inf, "1 or more")
_PART = Rule(lambda x: 0 < x < 1, "above 0 and below 1")
_EPOCHS = Rule(lambda epochs: all(isinstance(e, int) and e > 0 for e in epochs), "a list of epochs")

_OWN_DATA = Rule(lambda c: c.data.source == "custom", "your own data")
_FILES = Rule(lambda c: c.data.source not in NATIVE_SIZES, "image files")
_VIT = Rule(lambda c: vit_shape(c.model.name), "a built-in ViT")
_RESNET = Rule(lambda c: is_resnet(c.model.name), "a built-in ResNet")
_STRONG = Rule(
    lambda c: any(c.augment[name] for name in ("randaugment", "erase", "mixup", "cutmix")),
    "RandAugment, erasing, mixup or CutMix",
)
_STEPS, _SMOOTH = where("schedule.kind", "steps"), where("schedule.kind", "cosine", "linear")
_REWEIGHTING = once_set("reweight.start", "reweighting, such as rw or drw")
_FREEZING = once_set("freeze.start", "freeze.start")
_RETRAINING = once_set("retrain.kind", "retrain.kind")

# fmt: off
FIELDS = {
    "seed": Field(0, "Seeds the weights, the order of the images and their augmentation.", between(0, 2**32 - 1)),
    "epochs": Field(1, "The recipe's whole schedule is stretched or shrunk to this.", POSITIVE),
    "batch_size": Field(128, "Images in a step, over all devices.", POSITIVE),
    "precision": Field("auto", "Of matrix products.", one_of("auto", "float32", "bfloat16")),
    "deterministic": Field(False, "Makes a GPU repeat bit for bit, at some cost in speed. A CPU always does."),

    "data.source": Field("custom", "The [data set](data.md).", one_of(*SOURCES)),
    "data.rho": Field(float, "Makes a long tail whose largest class is this many times its smallest.", _RHO),
    "data.profile": Field("exp", "Class sizes fall geometrically, or in one step halfway.", one_of("exp", "step")),
    "data.equal_size": Field(False, "Keeps a balanced set that is as large as the long tail would be."),
    "data.validation": Field(0.0, "The share held out for validation, if the data has no such split.", BELOW_ONE),
    "data.balanced_validation": Field(False, "Validates on a balanced set of images that the long tail left out."),
    "data.test": Field(0.2, "The share held out for testing, if the data has no such split.", _PART, _OWN_DATA),
    "data.skip_unreadable": Field(False, "Leaves out images that cannot be decoded.", needs=_FILES),
    "data.path_column": Field(str, "The label file's column of images.", needs=_OWN_DATA),
    "data.label_column": Field(str, "The label file's column of classes.", needs=_OWN_DATA),
    "data.group_column": Field(str, "The label file's column of groups, which no split divides.", needs=_OWN_DATA),
    "data.loading": Field("auto", "Where the training images are kept.", one_of("auto", "device", "stream")),
    "data.passes": Field(float, "How many times an epoch goes over the images. Blank is once.", POSITIVE),
    "data.least_per_epoch": Field(int, "An epoch of fewer images goes over them again, until it has this many.", POSITIVE),
    "data.repeats": Field(1, "Repeated augmentation: how many times a batch holds each of its images.", POSITIVE),
    "data.drop_last": Field(False, "Drops an epoch's last partial batch."),

    "input.size": Field(224, "The side of the model's input, in pixels.", POSITIVE),
    "input.mean": Field(IMAGENET_MEAN, "Subtracted from each channel.", triple(UP_TO_ONE)),
    "input.std": Field(IMAGENET_STD, "Divides each channel.", triple(POSITIVE)),
    "input.eval_crop": Field(1.0, "The share of the short side that evaluation keeps.", SHARE, where("input.whole_frame", False)),
    "input.whole_frame": Field(False, "Evaluates on the whole frame, squeezed to a square."),
    "input.mirrored": Field(False, "Evaluates on the mean of each image's features and its mirror image's.", needs=where("augment.flip", True)),

    "model.name": Field("deit_t", "A [built-in model](recipes.md#models), or your own."),
    "model.patch": Field(16, "The side of a patch, in pixels.", POSITIVE, _VIT),
    "model.drop_path": Field(0.0, "The chance that the last block's branches are dropped.", BELOW_ONE, _VIT),
    "model.stem": Field("patch", "`conv` has a convolution for each halving; `deep` has two, after one at full size; `quick` has `quicknet`'s stem and first blocks.", one_of("patch", "conv", "deep", "quick"), _VIT),
    "model.pool": Field("token", "What the head reads.", one_of("token", "mean"), _VIT),
    "model.head": Field("linear", "The kind of classifier.", one_of("linear", "cosine")),
    "model.pretrained": Field(str, "Weights to start from: a safetensors file or a Hugging Face repository."),
    "model.experts": Field(int, "Copies of the backbone's later half, each with a head. Their logits are averaged.", between(2, 16)),
    "model.dist_token": Field(bool, "Adds a second head for the teacher's labels, and in a ViT a token for it."),
    "model.adapter_width": Field(int, "Adds adapters of this width to a ViT, and trains only them and the head. 0 is LIFT's width for the number of classes.", NOT_NEGATIVE),

    "augment.crop": Field("none", "The random crop.", one_of("none", "pad", "resized")),
    "augment.pad": Field(4, "Pixels added on each side before cropping.", NOT_NEGATIVE, where("augment.crop", "pad")),
    "augment.min_area": Field(0.08, "The smallest share of an image that a crop keeps.", SHARE, where("augment.crop", "resized")),
    "augment.interpolation": Field("bicubic", "The filter that resizes training images.", one_of("bicubic", "bilinear")),
    "augment.flip": Field(False, "Mirrors half of the images."),
    "augment.randaugment": Field(0, "RandAugment's draws for each image.", NOT_NEGATIVE),
    "augment.magnitude": Field(9.0, "RandAugment's strength.", between(0, 10), above_zero("augment.randaugment")),
    "augment.erase": Field(0.0, "The chance that a random box is erased.", UP_TO_ONE),
    "augment.mixup": Field(0.0, "Mixup's alpha; 0 is off.", NOT_NEGATIVE),
    "augment.cutmix": Field(0.0, "CutMix's alpha; 0 is off.", NOT_NEGATIVE),
    "augment.full_passes": Field(float, "A run of fewer passes has the magnitude, the erasing and both alphas reduced in proportion.", POSITIVE, _STRONG),

    "optim.name": Field("sgd", "`muon` takes the hidden kernels, and Adam the rest. `normed_muon` is Muon for short runs, with each kernel's norm held fixed.", one_of("sgd", "adamw", "muon", "normed_muon")),
    "optim.lr": Field(0.1, "The peak learning rate.", POSITIVE),
    "optim.lr_batch": Field(int, "If set, the rate is scaled by `batch_size / lr_batch`.", POSITIVE),
    "optim.momentum": Field(0.9, "The share of the last step's direction that is kept.", BELOW_ONE, where("optim.name", "sgd", "normed_muon")),
    "optim.nesterov": Field(False, "Uses Nesterov's momentum.", needs=where("optim.name", "sgd")),
    "optim.eps": Field(1e-8, "Keeps Adam's divisor above 0.", POSITIVE, where("optim.name", "adamw", "muon")),
    "optim.weight_decay": Field(0.0, "Part of the gradient under SGD, and decoupled otherwise.", NOT_NEGATIVE, where("optim.memory", None)),
    "optim.memory": Field(float, "Sets the decay that alone would shrink a weight to 1/e in `memory × √p` passes, in a run of `p`.", POSITIVE),
    "optim.clip": Field(float, "The largest norm of the gradient.", POSITIVE),
    "optim.sam": Field(float, "The radius of sharpness-aware minimisation, which doubles the cost of a step.", POSITIVE),

    "schedule.length": Field(1, "The epochs of the full recipe, which the other schedule fields and `drw240` count in.", POSITIVE),
    "schedule.kind": Field("cosine", "How the learning rate falls.", one_of("cosine", "linear", "steps")),
    "schedule.warmup": Field(0, "Epochs in which the rate rises to its peak.", NOT_NEGATIVE),
    "schedule.warmup_lr": Field(0.0, "The first rate.", NOT_NEGATIVE, above_zero("schedule.warmup")),
    "schedule.final_lr": Field(0.0, "The rate that the schedule falls to.", NOT_NEGATIVE, _SMOOTH),
    "schedule.drops": Field((), "When the rate drops.", _EPOCHS, _STEPS),
    "schedule.drop_factor": Field(0.1, "Multiplies the rate at each drop.", POSITIVE, _STEPS),

    "loss.name": Field("ce", "A [built-in loss](methods.md), or your own."),
    "loss.smoothing": Field(0.0, "Label smoothing.", BELOW_ONE),
    "loss.tau": Field(1.0, "The strength of logit adjustment.", NOT_NEGATIVE, Rule(lambda c: c.loss.name in ("la", "proco"), "la, proco, posthoc_la or tau_norm")),
    "loss.gamma": Field(1.0, "The focal loss's exponent.", NOT_NEGATIVE, where("loss.name", "focal")),
    "loss.margin": Field(0.5, "The rarest class's margin.", NOT_NEGATIVE, where("loss.name", "ldam")),
    "loss.temperature": Field(0.1, "Divides the similarities of the contrastive loss.", POSITIVE, where("loss.name", "proco")),
    "loss.contrast": Field(1.0, "The weight of the contrastive loss.", NOT_NEGATIVE, where("loss.name", "proco")),
    "loss.reversal": Field(2.0, "How strongly the third expert favours the rare classes.", NOT_NEGATIVE, where("loss.name", "sade")),

    "distill.teacher": Field(str, "A finished run whose labels are learnt too."),
    "distill.share": Field(0.5, "The teacher's share of the loss.", UP_TO_ONE, once_set("distill.teacher", "distill=RUN")),

    "reweight.start": Field(float, "When class weights begin, as a fraction of training.", BELOW_ONE),
    "reweight.beta": Field(float, "The β of the class weights. Blank is the paper's for that model and data.", BELOW_ONE, _REWEIGHTING),
    "reweight.whole_target": Field(False, "Weights the whole soft target, smoothing included.", needs=_REWEIGHTING),

    "resample.start": Field(float, "When re-sampling begins, as a fraction of training.", BELOW_ONE),
    "resample.power": Field(0.0, "A class is drawn in proportion to its size to this power.", UP_TO_ONE, once_set("resample.start", "rs or drs")),

    "freeze.start": Field(float, "When freezing begins, as a fraction of training.", BELOW_ONE),
    "freeze.embed": Field(1.0, "The share of its update that the embedding gets; 0 freezes it.", NOT_NEGATIVE, _FREEZING),
    "freeze.backbone": Field(1.0, "The same for the backbone.", NOT_NEGATIVE, _FREEZING),
    "freeze.head": Field(1.0, "The same for the head.", NOT_NEGATIVE, _FREEZING),

    "retrain.kind": Field(str, "A second stage that trains the head alone.", one_of("crt", "lws", "mislas", "wb")),
    "retrain.length": Field(0.05, "Its length, as a fraction of the first stage's.", POSITIVE, _RETRAINING),
    "retrain.lr": Field(0.1, "Its peak learning rate.", POSITIVE, _RETRAINING),
    "retrain.smoothing": Field(0.3, "The largest class's label smoothing.", BELOW_ONE, where("retrain.kind", "mislas")),
    "retrain.shift_statistics": Field(True, "Lets batch norm's statistics follow the balanced samples.", needs=where("retrain.kind", "mislas")),
    "retrain.max_norm": Field(0.1, "Where the cap lies, from the smallest class norm (0) to the largest (1).", UP_TO_ONE, where("retrain.kind", "wb")),

    "correct.kind": Field(str, "A correction to the trained head.", one_of("la", "tau_norm")),
    "correct.tau": Field(1.0, "Its strength.", NOT_NEGATIVE, once_set("correct.kind", "posthoc_la or tau_norm")),

    "machine.micro_batch": Field(int, "Images that go through the model at once. Blank lets vitlt choose.", POSITIVE),
    "machine.remat": Field(bool, "Saves memory by recomputing activations. Blank lets vitlt choose.", needs=_RESNET),
    "machine.workers": Field(int, "Threads that decode images. Blank lets vitlt choose.", POSITIVE),
    "machine.checkpoint_seconds": Field(300.0, "The time between checkpoints.", NOT_NEGATIVE),
    "machine.evaluations": Field(int, "How often the run is evaluated on its way. Blank lets vitlt choose.", POSITIVE),
}
# fmt: on
