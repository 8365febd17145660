import functools
import hashlib
import http.server
import os
import pickle
import tarfile
import threading

import numpy as np
import pytest

from vitlt.data import cifar, subsets
from vitlt.data.load import DataSpec, load_dataset
from vitlt.errors import UserError
from vitlt.methods.weights import class_balanced_weights

CIFAR10_LT = [5000, 2997, 1796, 1077, 645, 387, 232, 139, 83, 50]


@pytest.mark.parametrize(
    "classes,largest,rho,total",
    [(10, 5000, 10, 20431), (10, 5000, 100, 12406), (100, 500, 10, 19573), (100, 500, 100, 10847)],
)
def test_subset_sizes_are_caos(classes, largest, rho, total):
    assert subsets.long_tailed_counts(np.full(classes, largest), rho).sum() == total


def test_subset_rows_are_caos():
    rows = subsets.subset_rows(np.arange(10).repeat(5000), np.array(CIFAR10_LT))
    assert rows[:6].tolist() == [398, 3833, 4836, 4572, 636, 2545]
    assert (rows[5000:5003] - 5000).tolist() == [597, 332, 521]
    assert subsets.subset_rows(np.arange(100).repeat(500), np.full(100, 5))[:4].tolist() == [90, 254, 283, 445]


@pytest.mark.parametrize("beta,ends", [(0.9999, (0.05061, 3.99272)), (0.999, (0.18119, 3.68832))])
def test_class_weights_are_cuis(beta, ends):
    weights = class_balanced_weights(np.array(CIFAR10_LT), beta)
    assert (weights[0], weights[-1], weights.sum()) == pytest.approx((*ends, 10), abs=1e-5)


def test_real_cifar10_has_the_published_class_sizes(real_data):
    dataset = load_dataset(DataSpec("cifar10", rho=100), real_data / "cifar10")
    assert dataset.counts().tolist() == CIFAR10_LT
    assert (dataset.classes[0], dataset.splits["test"].labels[:4].tolist()) == ("airplane", [3, 8, 8, 0])


def write_stand_in(folder, name, layout, packed=False):
    """Returns the training images and labels."""
    classes, random = int(name[5:]), np.random.RandomState(0)
    (root := folder / layout.folder).mkdir(parents=True)
    names, batches = [f"class_{i}" for i in range(classes)], []
    for file in (*layout.train, layout.test):
        images, labels = (
            random.randint(0, 256, (2 * classes, 32, 32, 3), np.uint8),
            random.permutation(2 * classes) % classes,
        )
        rows = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        batches.append((images, labels))
        if layout.label_bytes:
            np.column_stack([labels // 5, labels, rows]).astype(np.uint8)[:, 2 - layout.label_bytes :].tofile(
                root / file
            )
        else:
            (root / file).write_bytes(
                pickle.dumps({"data": rows, "labels" if classes == 10 else "fine_labels": labels.tolist()}, 2)
            )
    meta = pickle.dumps({"label_names" if classes == 10 else "fine_label_names": names}, 2)
    (root / layout.names).write_bytes("\n".join(names).encode() if layout.label_bytes else meta)
    if packed:
        with tarfile.open(folder / layout.archive, "w:gz") as tar:
            tar.add(root, layout.folder)
        root.rename(folder / "elsewhere")
    return map(np.concatenate, zip(*batches[:-1], strict=True))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name,layout", [(name, layout) for name, both in cifar.LAYOUTS.items() for layout in both])
def test_every_layout_gives_the_images_that_were_written(tmp_path, name, layout, packed):
    images, labels = write_stand_in(tmp_path, name, layout, packed)
    train = cifar.read_cifar(name, tmp_path).train
    assert np.array_equal(train.pixels, images) and np.array_equal(train.labels, labels)


@pytest.mark.parametrize("packed,cut", [(False, 100), (False, 3073), (True, 5000)])
def test_a_truncated_copy_is_refused(tmp_path, packed, cut):
    layout = cifar.LAYOUTS["cifar10"][0]
    write_stand_in(tmp_path, "cifar10", layout, packed)
    path = tmp_path / layout.archive if packed else tmp_path / layout.folder / layout.train[2]
    path.write_bytes(path.read_bytes()[:-cut])
    with pytest.raises(UserError, match="incomplete or damaged"):
        cifar.read_cifar("cifar10", tmp_path)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    layout = cifar.LAYOUTS["cifar10"][1]
    write_stand_in(tmp_path, "cifar10", layout)
    (tmp_path / layout.folder / layout.test).write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(UserError, match="mkdir"):
        cifar.read_cifar("cifar10", tmp_path)
    assert not (tmp_path / "made").exists()


def test_a_download_is_kept_only_with_the_right_checksum(tmp_path, monkeypatch):
    layout = cifar.LAYOUTS["cifar10"][0]
    _, labels = write_stand_in(tmp_path / "served", "cifar10", layout, packed=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(cifar, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(UserError, match="wrong checksum"):
            cifar.read_cifar("cifar10", tmp_path / "data")
        with pytest.raises(UserError, match="downloading it failed"):
            cifar.read_cifar("cifar100", tmp_path / "data")
        assert not list((tmp_path / "data").iterdir())
        monkeypatch.setitem(
            cifar.SHA256, "cifar10", hashlib.sha256((tmp_path / "served" / layout.archive).read_bytes()).hexdigest()
        )
        assert np.array_equal(cifar.read_cifar("cifar10", tmp_path / "data").train.labels, labels)
        server.shutdown()


def test_a_prepared_tfds_set_gives_the_archives_subset(tmp_path):
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    write_stand_in(tmp_path / "archive", "cifar10", cifar.LAYOUTS["cifar10"][0])
    source = cifar.read_cifar("cifar10", tmp_path / "archive")
    (folder := tmp_path / "prepared" / "cifar10" / "3.0.2").mkdir(parents=True)
    write_array_records(tfds, folder, source)
    ours, theirs = (load_dataset(DataSpec("cifar10", rho=5), tmp_path / name) for name in ("prepared", "archive"))
    assert ours.fingerprint == theirs.fingerprint
    assert load_dataset(DataSpec("custom", rho=5), folder.parent).counts().tolist() == theirs.counts().tolist()


def write_array_records(tfds, folder, source):
    """In a shuffled order, as tensorflow-datasets leaves them."""
    import io

    from array_record.python.array_record_module import ArrayRecordWriter
    from PIL import Image

    label, image = tfds.features.ClassLabel(names=source.classes), tfds.features.Image(shape=(32, 32, 3))
    features = tfds.features.FeaturesDict({"id": tfds.features.Text(), "image": image, "label": label})
    for name, split in source.splits.items():
        writer = ArrayRecordWriter(str(folder / f"cifar10-{name}.array_record-00000-of-00001"), "group_size:1")
        for row in np.random.RandomState(0).permutation(len(split)):
            Image.fromarray(split.pixels[row]).save(png := io.BytesIO(), "PNG")
            example = {"id": f"{name}_{row:05}", "image": io.BytesIO(png.getvalue()), "label": split.labels[row]}
            writer.write(features.serialize_example(example))
        writer.close()
    infos = [tfds.core.SplitInfo(name, [len(split)], 0) for name, split in source.splits.items()]
    tfds.folder_dataset.write_metadata(data_dir=folder, features=features, split_infos=infos, check_data=False)
