"""A layout is a list of files and their text. Images are empty files, since nothing here decodes them."""

import json
import re

import pytest

from vitlt.data.custom import read_custom
from vitlt.data.dataset import Columns
from vitlt.data.inspection import counts_of
from vitlt.data.listing import images_under
from vitlt.errors import UserError

LABELS = ["ash", "ash", "ash", "elm", "elm", "oak"]
TREES, HELD = {"ash": 3, "elm": 2, "oak": 1}, {"ash": 1, "elm": 1}
TRAIN, TRAIN_TEST, TRAIN_VAL = {"train": TREES}, {"train": TREES, "test": HELD}, {"train": TREES, "val": HELD}
EVERY, MORE = range(6), (10, 13)  # images by number; the later ones are held out


def fill(pattern, i):
    label = LABELS[i % 10]
    hot = ",".join(str(int(label == name)) for name in TREES)
    return pattern.format(i=i, label=label, k=list(TREES).index(label), hot=hot, odd=i % 2, held=int(i > 9))


def images(pattern, numbers=EVERY):
    return {fill(pattern, i): "" for i in numbers}


def table(header, row, numbers=EVERY):
    return "\n".join([header, *(fill(row, i) for i in numbers)]).lstrip("\n") + "\n"


def read(root, files, given="", **columns):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_custom(root / given, Columns(**columns))


def splits(train, other):
    return images(train + "/{label}/{i}.jpg") | images(other + "/{label}/{i}.jpg", MORE)


CLASSES, FLAT, BOTH = images("{label}/{i}.jpg"), images("{i}.jpg"), [*EVERY, *MORE]
KAGGLE = images("train/{i}.jpg") | images("test/{i}.jpg", range(4))
PLAIN = table("path,label", "{i}.jpg,{label}")

# Files, the counts that they give, and words of the reading.
FOLDERS = {
    "wrapped twice": (images("archive/trees/{label}/{i}.jpg"), TRAIN, "archive/trees/"),
    "splits nested twice": (splits("seg_train/seg_train", "seg_test/seg_test"), TRAIN_TEST, "seg_test/seg_test/"),
    "splits in a wrapper": (splits("training_data/Training Set", "training_data/TestSet"), TRAIN_TEST, ""),
    "splits with years": (splits("train2017", "val2017"), TRAIN_VAL, ""),
    "splits in Spanish": (splits("entrenamiento", "prueba"), TRAIN_TEST, ""),
    "training and validation together": (splits("train_val", "test"), TRAIN_TEST, ""),
    "a hold-out": (splits("train", "hold_out"), TRAIN_TEST, ""),
    "splits named apart": (splits("my_training_pics", "unseen_test"), TRAIN_TEST, ""),
    "images in each split": (splits("train/images", "test/images"), TRAIN_TEST, ""),
    "splits inside classes": (images("{label}/train/{i}.jpg") | images("{label}/test/{i}.jpg", MORE), TRAIN_TEST, ""),
    "a split beside classes": (CLASSES | images("val/{label}/{i}.jpg", MORE), TRAIN_VAL, ""),
    "a second copy": (splits("train", "test") | splits("copy/train", "copy/test"), TRAIN_TEST, "8 images outside"),
    "a folder beside train": (images("train/{label}/{i}.jpg") | {"extra/1.jpg": ""}, TRAIN, "extra/1.jpg"),
    "an augmented copy": (splits("train", "train_aug"), TRAIN, "Passed over 2 images"),
    "samples beside the data": (splits("d/train", "d/test") | {"samples/a.jpg": ""}, TRAIN_TEST, "samples/"),
    "images beside masks": (images("images/{label}/{i}.jpg") | images("masks/{label}/{i}.png"), TRAIN, "masks/"),
    "unlabelled in a dummy class": (images("train/{label}/{i}.jpg") | images("test/unknown/{i}.jpg"), TRAIN, "predict"),
    "unlabelled nested twice": (images("train/{label}/{i}.jpg") | images("test/test/{i}.jpg"), TRAIN, "predict"),
    "a folder to predict": (
        splits("seg_train", "seg_test") | images("seg_pred/seg_pred/{i}.jpg"),
        TRAIN_TEST,
        "predict",
    ),
    "unlabelled beside classes": (CLASSES | images("test/{i}.jpg"), TRAIN, "predict"),
    "years in every class": (images("{label}/202{odd}/{i}.jpg"), TRAIN, "Merged 5 subfolders"),
    "masks in every class": (images("{label}/images/{i}.jpg") | images("{label}/masks/{i}.png"), TRAIN, "ash/masks/"),
    "unlabelled in a split": (images("train/{label}/{i}.jpg") | {"train/Unlabeled/1.jpg": ""}, TRAIN, "predict"),
    "an empty class": (CLASSES | {"yew/Thumbs.db": ""}, TRAIN, "not classes: yew/"),
    "notes": (CLASSES | {"README.txt": "1 tree each\n", "todo.txt": "ash/0.jpg is blurred\n"}, TRAIN, "README.txt"),
    "class names": (CLASSES | {"labels.txt": "ash\nelm\n", "classes.csv": "id,name\n0,ash\n1,elm\n"}, TRAIN, ""),
    "classes called like splits": (
        {"train/1.jpg": "", "test tube/1.jpg": "", "valid/1.jpg": "", "a/1.jpg": "", "b/1.jpg": "", "c/1.jpg": ""},
        {"train": dict.fromkeys(["train", "test tube", "valid", "a", "b", "c"], 1)},
        "",
    ),
    "control and test": ({"control/1.jpg": "", "test/1.jpg": ""}, {"train": {"control": 1, "test": 1}}, ""),
    "a vehicle in a split": (
        {"train/train/1.jpg": "", "train/bus/1.jpg": "", "test/train/1.jpg": ""},
        {"train": {"train": 1, "bus": 1}, "test": {"train": 1}},
        "",
    ),
}
LABEL_FILES = {
    "a competition": (
        KAGGLE
        | {"train.csv": table("id,species", "{i},{label}"), "test.csv": table("id", "{i}", range(4))}
        | {"sample_submission.csv": table("id,species", "{i},ash", range(4))},
        TRAIN,
        "4 images without labels in test/",
    ),
    "ids nested twice": (
        images("train/train/{i}.jpg")
        | images("test/test/{i}.jpg")
        | {"train.csv": table("id,has_leaf", "{i}.jpg,{label}")},
        TRAIN,
        "6 images without labels in test/",
    ),
    "ids with masks": (
        images("images/{i}.jpg") | images("masks/{i}.png") | {"a.csv": table("id,animal", "{i},{label}")},
        TRAIN,
        "masks/",
    ),
    "one-hot as decimals": (
        FLAT | {"a.csv": table("id,ash,elm,oak", "{i},{hot}").replace(",1", ",1.00")},
        TRAIN,
        "one-hot",
    ),
    "a one-hot vehicle": (FLAT | {"a.csv": "id,bus,train\n0,1,0\n1,0,1\n"}, {"train": {"bus": 1, "train": 1}}, ""),
    "a column of invalid": (FLAT | {"a.csv": table("path,label,invalid", "{i}.jpg,{label},{odd}")}, TRAIN, "'invalid'"),
    "a stale file": (CLASSES | {"a.csv": table("image,species", "/old/{i}.png,{odd}")}, TRAIN, "are not here"),
    "a few hard cases": (CLASSES | {"hard.csv": "path,label\nash/0.jpg,ash\nelm/3.jpg,elm\n"}, TRAIN, "hard.csv"),
    "corrections": (
        images("ash/{i}.jpg", range(4)) | images("elm/{i}.jpg", (4, 5)) | {"labels.csv": PLAIN},
        TRAIN,
        "another class's folder: ash/3.jpg, elm/5.jpg",
    ),
    "a test list out of all labels": (
        images("{i}.jpg", BOTH)
        | {"labels.csv": table("path,label", "{i}.jpg,{label}", BOTH)}
        | {"test.csv": table("path,label", "{i}.jpg,{label}", MORE)},
        TRAIN_TEST,
        "",
    ),
    "an extra training file": (
        images("{i}.jpg", BOTH) | {"train.csv": PLAIN, "train_extra.csv": table("path,label", "{i}.jpg,{label}", MORE)},
        TRAIN,
        "Passed over train_extra.csv",
    ),
    "traffic signs": (
        images("Train/{k}/{i}.png")
        | images("Test/{i}.png", MORE)
        | images("Meta/{k}.png")
        | {"Train.csv": table("Width,ClassId,Path", "3{odd},{label},Train/{k}/{i}.png")}
        | {"Test.csv": table("Width,ClassId,Path", "3{odd},{label},Test/{i}.png", MORE)}
        | {"Meta.csv": table("Path,ClassId,ShapeId", "Meta/{k}.png,{label},0", (0, 3, 5))},
        TRAIN_TEST,
        "Meta/",
    ),
    "a label called id": (KAGGLE | {"train.csv": table("Image,Id", "{i}.jpg,{label}")}, TRAIN, "labels from 'Id'"),
    "a label file for test alone": (
        splits("train", "x")
        | images("test/{i}.jpg", MORE)
        | {"test/_classes.csv": table("filename,ash,elm,oak", "{i}.jpg,{hot}", MORE)},
        TRAIN_TEST,
        "",
    ),
    "camel case": (KAGGLE | {"trainLabels.csv": table("image,level", "{i},{label}")}, TRAIN, "'level'"),
    "placeholders": (
        KAGGLE | {"train.csv": PLAIN, "test.csv": table("path,label", "{i}.jpg,ash", range(4))},
        TRAIN,
        "same label",
    ),
    "blank test labels": (
        KAGGLE | {"train.csv": PLAIN, "test.csv": table("path,label", "{i}.jpg,", range(4))},
        TRAIN,
        "predict",
    ),
    "withheld rows": (
        images("{i}.jpg", BOTH) | {"a.csv": table("path,label,split", "{i}.jpg,{label},train") + "10.jpg,-1,test\n"},
        TRAIN,
        "1 row without labels",
    ),
    "images in two parts": (
        images("part_{odd}/I_{i}.jpg")
        | {"meta.csv": table("lesion_id,image_id,dx,dx_type", "L{i},I_{i},{label},{odd}")},
        TRAIN,
        "groups from 'lesion_id'",
    ),
    "ground truth and metadata": (
        images("ISIC_Training_Input/I_{i}.jpg")
        | {"ISIC_Training_GroundTruth.csv": table("image,ash,elm,oak,UNK", "I_{i},{hot},0.0")}
        | {"ISIC_Training_Metadata.csv": table("image,age_approx,site,lesion_id", "I_{i},4{odd},{k},L{i}")},
        TRAIN,
        "groups from 'lesion_id' in ISIC_Training_Metadata.csv",
    ),
    "unlabelled in one-hot": (
        images("train/{i}.jpg", BOTH)
        | {"train/_classes.csv": table("filename,Unlabeled,ash,elm,oak", "{i}.jpg,0,{hot}") + "10.jpg,1,0,0,0\n"},
        TRAIN,
        "1 row without labels",
    ),
    "json lines in splits": (
        images("data/train/{i}.jpg")
        | images("data/test/{i}.jpg", MORE)
        | {"data/train/metadata.jsonl": table("", '{{"file_name": "{i}.jpg", "label": "{label}", "text": "a {i}"}}')}
        | {"data/test/metadata.jsonl": table("", '{{"file_name": "{i}.jpg", "label": ["{label}"]}}', MORE)}
        | {"dataset_info.json": "{}"},
        TRAIN_TEST,
        "",
    ),
    "captions": (CLASSES | {"metadata.csv": table("file_name,text", "{label}/{i}.jpg,a tree {i}")}, TRAIN, "no labels"),
    "remarks": (CLASSES | {"exif.csv": table("file,lens,iso", "{label}/{i}.jpg,{odd}x,{odd}0")}, TRAIN, "exif.csv"),
    "German headings": (
        FLAT | {"Liste.csv": table("Bäume\nNr;Datei;Baumart", "{i};{i}.jpg;{label}")},
        TRAIN,
        "Baumart",
    ),
    "no header": (FLAT | {"a.csv": table("", "{i}.jpg,{label}")}, TRAIN, "column 2"),
    "ids in a list": (images("images/t{i}.JPG") | {"images_train.txt": table("", "t{i} {label}")}, TRAIN, ""),
    "a number and a name": (FLAT | {"a.csv": table(",image,class_id,species", "{i},{i}.jpg,{k},{label}")}, TRAIN, ""),
    "labels in a folder": (
        images("images/{i}.jpg", BOTH)
        | {"annotations/train.csv": PLAIN, "annotations/val.csv": table("path,label", "{i}.jpg,{label}", MORE)},
        TRAIN_VAL,
        "",
    ),
    "labels for each batch": (
        images("day{odd}/{i}.jpg")
        | {f"day{d}/labels.csv": table("path,label", "{i}.jpg,{label}", EVERY[d::2]) for d in (0, 1)},
        TRAIN,
        "",
    ),
    "names that repeat in classes": (
        images("{label}/x{odd}.jpg", (0, 3)) | {"ash/x1.jpg": "", "a.csv": "img,class\nx0.jpg,ash\nx1.jpg,elm\n"},
        {"train": HELD},
        "ash/x1.jpg",
    ),
    "is_valid": (
        images("{i}.jpg", BOTH) | {"a.csv": table("name,label,is_valid", "{i}.jpg,{label},{held}", BOTH)},
        TRAIN_VAL,
        "splits from 'is_valid'",
    ),
    "one-hot with is_test": (
        images("{i}.jpg", BOTH) | {"a.csv": table("file,ash,elm,oak,is_test", "{i}.jpg,{hot},{held}", BOTH)},
        TRAIN_TEST,
        "",
    ),
    "usage": (
        images("{i}.jpg", BOTH)
        | {
            "a.csv": table("filepaths,labels,data set", "{i}.jpg,{label},Training")
            + table("", "{i}.jpg,{label},PublicTest", MORE)
        },
        TRAIN_TEST,
        "splits from 'data set'",
    ),
    "folds": (FLAT | {"a.csv": table("path,label,fold", "{i}.jpg,{label},{odd}")}, TRAIN, "not used: 'fold'"),
    "splits in the paths": (
        images("train/{i}.jpg")
        | images("test/{i}.jpg", MORE)
        | {"labels.csv": table("path,label", "train/{i}.jpg,{label}") + table("", "test/{i}.jpg,{label}", MORE)},
        TRAIN_TEST,
        "",
    ),
    "folders, and a file for test": (
        images("train/{label}/{i}.jpg")
        | images("test/{i}.jpg", MORE)
        | {"test.csv": table("id,label", "{i},{label}", MORE)},
        TRAIN_TEST,
        "labelled by their folders",
    ),
    "lists of splits": (
        images("images/{label}/{i}.jpg", BOTH)
        | {"meta/train.txt": table("", "{label}/{i}"), "meta/test.txt": table("", "{label}/{i}", MORE)},
        TRAIN_TEST,
        "",
    ),
    "predictions by folders": (
        CLASSES | {"labels.csv": table("path,label,confidence", "{label}/{i}.jpg,{odd},0.9")},
        TRAIN,
        "a model's predictions",
    ),
    "predictions by name": (CLASSES | {"predictions.csv": table("path,label", "{label}/{i}.jpg,{odd}")}, TRAIN, ""),
    "predictions by labels": (
        FLAT | {"truth.csv": PLAIN, "labels.csv": table("path,label,confidence", "{i}.jpg,{odd},0.9")},
        TRAIN,
        "Passed over labels.csv",
    ),
    "corrected predictions alone": (
        FLAT | {"labels.csv": table("path,label,confidence", "{i}.jpg,{label},0.9")},
        TRAIN,
        "a model's predictions",
    ),
    "truth beside predictions": (
        images("d{odd}/{i}.jpg") | {"a.csv": table("path,label,predicted,confidence", "{i}.jpg,{label},{odd},0.9")},
        TRAIN,
        "",
    ),
    "an image without a row": (FLAT | {"new.jpg": "", "labels.csv": PLAIN}, TRAIN, "1 image without a row"),
    "a note over two lines": (FLAT | {"a.csv": table("path,label,note", '{i}.jpg,{label},"tall,\nold"')}, TRAIN, ""),
    "Windows-1252": (
        FLAT | {"a.csv": table("path,label,é", "{i}.jpg,{label}").encode("cp1252")},
        TRAIN,
        "Windows-1252",
    ),
}
REFUSED = {
    "flat splits": (KAGGLE, "Nothing gives the labels"),
    "only a submission": (
        KAGGLE | {"sample_submission.csv": table("id,label", "{i},{odd}", range(4))},
        "Nothing gives",
    ),
    "a spreadsheet": (KAGGLE | {"labels.xlsx": ""}, "labels.xlsx"),
    "boxes": (
        images("train/images/{i}.jpg") | images("valid/images/{i}.jpg") | {"train/labels/0.txt": "0 0.5"},
        "Nothing",
    ),
    "images and masks": (images("images/{i}.jpg") | images("masks/{i}.png"), "Nothing gives the labels"),
    "parts or classes": (splits("fold1", "fold2") | {"fold2/oak/1.jpg": ""}, "folder.*subfolder"),
    "two validation folders": (splits("train", "val") | splits("train", "valid"), "Both val/ and valid/"),
    "two label columns": (
        FLAT | {"a.csv": table("image,diagnosis,target", "{i},{label},{odd}")},
        "'diagnosis' or .*'target'",
    ),
    "two unknown columns": (FLAT | {"a.csv": table("image,wood,leaf", "{i},{label},x{odd}")}, "--label_column='wood'"),
    "two path columns": (
        FLAT | images("{i}.png") | {"a.csv": table("l,r,label", "{i}.jpg,{i}.png,{k}")},
        "--path_column",
    ),
    "a column or the folders": (CLASSES | {"a.csv": table("file,bark", "{label}/{i}.jpg,x{odd}")}, "folder.*'bark'"),
    "two label files": (FLAT | {"labels.csv": PLAIN, "v2.csv": PLAIN.replace("oak", "elm")}, "differ on 5.jpg"),
    "two images for an id": (images("a/{i}.jpg") | images("b/{i}.jpg") | {"a.csv": PLAIN}, "a/0.jpg or b/0.jpg"),
    "several marks": (FLAT | {"a.csv": table("file,ash,elm,oak,old", "{i}.jpg,{hot},{odd}")}, "line 3 marks ash, old"),
    "another machine": (FLAT | {"a.csv": table("path,label", "/home/me/{i}.jpg,{label}")}, "another machine"),
    "an open quote": (FLAT | {"a.csv": PLAIN.replace("1.jpg,", '1.jpg,"')}, "line 3 has a quotation mark"),
    "an open last quote": (FLAT | {"a.csv": PLAIN.replace("oak", '"oak')}, "line 7 has a quotation mark"),
    "two stray quotes": (
        FLAT | {"a.csv": PLAIN.replace("1.jpg,", '1.jpg,"').replace("oak", 'oak"')},
        "line 3 has a quo",
    ),
    "a row of units": (FLAT | {"a.csv": table("id,ash,elm,oak\n-,%,%,%", "{i},{hot}")}, "'ash' or"),
    "only a group": (FLAT | {"a.csv": table("file,person", "{i}.jpg,{label}")}, "column of a.csv.*--label_column"),
    "a blank label": (FLAT | {"a.csv": PLAIN.replace("oak", "")}, "line 7 has no label"),
    "a comma in a label": (FLAT | {"a.csv": PLAIN.replace("oak", "oak,red")}, "more cells"),
    "an unknown split": (FLAT | {"a.csv": table("path,label,split", "{i}.jpg,{label},{odd}")}, "train, val or test"),
    "a list with a gap": (FLAT | {"labels.txt": "0.jpg ash\n1.jpg elm\n2.jpg\n"}, "line 3"),
    "broken json": (FLAT | {"metadata.jsonl": '{"file_name": "0.jpg", "label": 1}\n{"file'}, "line 2"),
    "an unknown encoding": (FLAT | {"a.csv": PLAIN.replace("oak", "、").encode("shift_jis")}, "CSV UTF-8"),
}


@pytest.mark.parametrize("name", FOLDERS | LABEL_FILES)
def test_an_ordinary_layout_is_read_and_explained(tmp_path, name):
    files, counts, words = (FOLDERS | LABEL_FILES)[name]
    dataset = read(tmp_path, files)
    assert counts_of(dataset) == counts
    assert all((tmp_path / file).is_file() for split in dataset.splits.values() for file in split.names)
    assert words in "\n".join(dataset.reading).replace(str(tmp_path), "")


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubtful_layout_is_refused_with_the_cause(tmp_path, name):
    files, message = REFUSED[name]
    with pytest.raises(UserError, match=message):
        read(tmp_path, files)


@pytest.mark.parametrize(
    "name,columns,classes",
    [
        ("parts or classes", {"label_column": "folder"}, ("fold1", "fold2")),
        ("parts or classes", {"label_column": "subfolder"}, tuple(TREES)),
        ("two label columns", {"label_column": "Target"}, ("0", "1")),
        ("two path columns", {"path_column": "r"}, ("0", "1", "2")),
        ("a column or the folders", {"label_column": "bark"}, ("x0", "x1")),
        ("a column or the folders", {"label_column": "folder"}, tuple(TREES)),
        ("several marks", {"label_column": "old"}, ("0", "1")),
        ("two label files", {"given": "v2.csv"}, ("ash", "elm")),
    ],
)
def test_the_cure_that_a_refusal_names_works(tmp_path, name, columns, classes):
    assert read(tmp_path, REFUSED[name][0], **columns).classes == classes


@pytest.mark.parametrize("flag", ["path_column", "label_column", "group_column"])
@pytest.mark.parametrize("files", [CLASSES, FLAT | {"a.csv": PLAIN}])
def test_a_column_that_is_not_there_is_never_ignored(tmp_path, flag, files):
    with pytest.raises(UserError, match=f"--{flag} is 'wood'"):
        read(tmp_path, files, **{flag: "wood"})


def test_ids_that_repeat_in_the_test_folder_mean_the_training_images(tmp_path):
    assert read(tmp_path, LABEL_FILES["a competition"][0]).train.names.tolist() == list(images("train/{i}.jpg"))


def test_a_file_of_patients_groups_the_images_in_class_folders(tmp_path):
    files = CLASSES | {"who.csv": table("file,patient_age,Patient-ID", "{i}.jpg,{i},p{odd}").replace("5,p1", "5,NA")}
    assert read(tmp_path, files).train.groups.tolist() == ["p0", "p1", "p0", "p1", "p0", ""]


CLEAN = "path,label\nimg/a 1.jpg,café\nimg/b.jpg,thé\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").replace("/", "\\").encode(),
        CLEAN.replace("\n", "\r").encode(),
        f"Parts, March\n,\n{CLEAN}\n,\n".encode(),
        'No., Label ,"File Name"\n1, café ,"img/a 1.jpg"\n2,thé,./img/b.jpg'.encode(),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, content):
    dataset = read(tmp_path, {"labels.csv": content}, "labels.csv")
    assert (dataset.train.names.tolist(), dataset.classes) == (["img/a 1.jpg", "img/b.jpg"], ("café", "thé"))


@pytest.mark.parametrize("label", ["T-Shirt™", "猫", "5°"])
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, label):
    assert label in read(tmp_path, FLAT | {"a.csv": PLAIN.replace("oak", label)}).classes


OWN_FILES = {
    ".vitlt": "",
    "config.json": json.dumps({"format_version": 1, "config": {}, "ingredients": {}}),
    "study.json": json.dumps({"format_version": 1, "tables": []}),
}


@pytest.mark.parametrize("record", OWN_FILES)
@pytest.mark.parametrize("place", ["run", "runs/today/run", "ash/run"])
def test_what_vitlt_wrote_is_never_data(tmp_path, record, place):
    written = {record: OWN_FILES[record], "mistakes/0.jpg": "", "labels.csv": PLAIN}
    theirs = {"elm/config.json": '{"format_version": 1}'}
    dataset = read(tmp_path, CLASSES | theirs | {f"{place}/{name}": text for name, text in written.items()})
    assert counts_of(dataset) == TRAIN and sorted(images_under(tmp_path)) == sorted(CLASSES)
    assert not re.search("no images|Merged", " ".join(dataset.reading))
    listed = table("path,label", "{label}/{i}.jpg,{label}") + f"{place}/mistakes/0.jpg,ash\n"
    assert counts_of(read(tmp_path, {"a.csv": listed})) == TRAIN
    with pytest.raises(UserError, match="written by vitlt"):
        read_custom(tmp_path / place)


def test_a_link_to_a_folder_above_is_not_followed(tmp_path):
    read(tmp_path, CLASSES)
    (tmp_path / "ash/up").symlink_to(tmp_path)
    assert counts_of(read_custom(tmp_path)) == TRAIN


def test_a_test_file_never_stands_in_for_a_doubted_training_file(tmp_path):
    files = FLAT | {"train.csv": table("path,label,confidence", "{i}.jpg,{odd},0.9", range(3))}
    assert list(read(tmp_path, files | {"test.csv": table("path,label", "{i}.jpg,{odd}", (3, 4))}).splits) == ["test"]
