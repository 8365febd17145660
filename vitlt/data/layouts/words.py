"""The names that people give to splits, to label files and to columns."""

import re
from functools import lru_cache

UNLABELLED = "unlabelled"  # a split that is only there to be predicted
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ["val", "valid", "validation", "dev"], "val"
)
_OTHER_SPLIT_NAMES = {
    "train": "trainval learn learning apprentissage entrainement entraînement entrenamiento treino treinamento",
    "val": "validate validating eval evaluate evaluation validacion validación validação validierung",
    "test": "tests holdout heldout prueba teste",
    UNLABELLED: "unlabeled unlabelled pred predict prediction predictions inference",
}
_SPLIT_OF_WORD = SPLIT_NAMES | {word: split for split, words in _OTHER_SPLIT_NAMES.items() for word in words.split()}
_FILLERS = "dataset|set|data|images?|imgs?|split|dir|folder|files?|list|labels?|public|private|final|^to|^for"
NO_VALUE = ("", "-1", "?", "-", "na", "n/a", "nan", "none", "null", "unknown", "unlabeled", "unlabelled")

# Each pattern matches a whole heading, as `plain` writes it. Of several columns that fit, the earliest pattern's wins.
_ID = "(id|ids|no|nr|num|number|name|code|uid|key)?"
PATH_HEADINGS = ("path", "filepath", "imagepath", "filename", "file", "image")
OTHER_PATH_HEADINGS = (r".*(image|img|photo|picture|file)s?(id|code|name|path|file|filename|index)?|fname", ".*id|name")
LABEL_HEADINGS = ("label", "class", "classname", "category")
OTHER_LABEL_HEADINGS = (
    rf"(true|gt|finding|image)?(labels?|class|classes|category|categories|target|species|breed|diagnosis)({_ID}|idx|index)",
    "dx|groundtruth|truth|classification|disease|grade|level",
)
GROUP_HEADINGS = (
    "group",
    rf"(patient|subject|participant|person|individual|donor){_ID}",
    rf"(case|lesion|specimen|slide|video){_ID}|(group|animal|study|session|part|object|scene|sequence)(id|uid)",
)
PREDICTION_HEADINGS = (r"pred(icted|iction)?(label|class|id|name)?\d*",)
CONFIDENCE_HEADINGS = (r".*(confidence|probability)\d*|conf|probs?|proba|score",)
PREDICTION_FILES = {"pred", "preds", "predicted", "prediction", "predictions", "pseudo", "results", "output", "sample"}
REMARK_HEADINGS = (
    r"(image|file)?(width|height|size|date|time|timestamp|url|md5|hash)|no|index|unnamed\d+|k?fold|age|sex|gender",
    r"notes?|comments?|remarks?|text|caption|description|prompt|source|author|photographer|camera|licen[cs]e",
)


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def matching(headings: list[str], patterns: tuple[str, ...]) -> list[str]:
    found = (heading for pattern in patterns for heading in headings if re.fullmatch(pattern, plain(heading)))
    return list(dict.fromkeys(found))


def words_of(name: str) -> list[str]:
    """`seg_TrainSet2` and `seg trainset` both give seg and train."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("hold out", "holdout")
    words = re.findall(r"[^\W\d_]+", re.sub(r"(hold|held)[-_]out", "holdout", spaced))
    bare = (re.sub(rf"({_FILLERS})$", "", word) for word in words)
    return [word for word in bare if word]


def split_of(name: str) -> str | None:
    """The split that a name speaks of, if it speaks of one."""
    splits = {_SPLIT_OF_WORD[word] for word in words_of(name) if word in _SPLIT_OF_WORD}
    if splits == {"train", "val"}:
        return "train"
    if splits == {"test", UNLABELLED}:
        return UNLABELLED
    return splits.pop() if len(splits) == 1 else None


def rest_of(name: str) -> list[str]:
    """What a name says besides a split. This tells a `test tube` from a `test_set`."""
    return [word for word in words_of(name) if word not in _SPLIT_OF_WORD]


@lru_cache(maxsize=1024)
def split_of_folder(folder: str) -> str | None:
    """Going by the innermost part of its path that speaks of one."""
    return next(filter(None, map(split_of, reversed(folder.split("/")))), None)


@lru_cache(maxsize=1024)
def only_a_split(name: str) -> str | None:
    return None if rest_of(name) else split_of(name)


def holds_masks(name: str) -> bool:
    """Of a folder whose pictures go with the images of another, under the same names."""
    return bool({"masks", "segmentation", "segmentations", "thumbnails", "thumbs"} & set(words_of(name)))
