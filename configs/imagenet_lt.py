"""ImageNet-LT. The paper reports 35.6% for the first command and 47.6% for the second.

vitlt train --config=imagenet_lt:deit_s,drw240 --data_dir=~/imagenet
vitlt train --config=imagenet_lt:resnet50,drw --data_dir=~/imagenet
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    config = build(words, source="imagenet_lt", model="deit_s")
    config.data.loading = "stream"  # the paper's crops come from the full-size photographs
    return config
