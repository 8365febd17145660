"""All of ImageNet. The paper reports 77.5% for the first command and 76.0% for the second.

vitlt train --config=imagenet:deit_s --data_dir=~/imagenet
vitlt train --config=imagenet:resnet50 --data_dir=~/imagenet
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    config = build(words, source="imagenet", model="deit_s")
    config.data.loading = "stream"  # the paper's crops come from the full-size photographs
    return config
