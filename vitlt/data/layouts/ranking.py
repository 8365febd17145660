"""Between label files and class folders: which give the labels, and why the others do not."""

from vitlt.data.layouts.columns import same_classes
from vitlt.data.layouts.folders import FOLDER, numbered
from vitlt.data.layouts.found import Found, some
from vitlt.data.layouts.label_file import LabelFile
from vitlt.data.layouts.label_files import choose
from vitlt.data.layouts.words import UNLABELLED, split_of_folder
from vitlt.data.listing import Rows
from vitlt.data.tree import Tree, folder_of
from vitlt.errors import UserError


def believed(tree: Tree, files: list[LabelFile], by_folders: Found) -> list[LabelFile]:
    """The label files to read, if any. Real labels outrank class folders, and those outrank doubtful labels."""
    explained = not by_folders.refusal and len(by_folders.classes()) > 1
    images = sum(1 for _ in tree.images())

    def cover(some_files: list[LabelFile]) -> bool:
        return 2 * sum(len(file.sheet.lines) for file in some_files) > images

    real = [file for file in files if file.has_labels and not file.doubt]
    real = [file for file in real if not explained or file.sheet.fault or any(file.first_matches())]
    sure = [file for file in real if file.sure]
    if explained and not cover(sure):  # a list of a few images does not speak for the rest
        sure = [file for file in sure if file.split in ("val", "test") or _may_be_partial(file, by_folders)]
    if sure:
        return choose(sure)
    if explained:
        for file in real:
            if cover([file]):
                _refuse_if_rival(file, by_folders)
        lists = [file for file in files if not file.has_labels and not file.doubt and file.gives_splits]
        return choose(lists) if cover(lists) and "test" not in by_folders.listing and not by_folders.unlabelled else []
    last_resort = [file for file in files if file.has_labels and not file.is_template and file.split in (None, "train")]
    return choose(real or last_resort)


def _may_be_partial(file: LabelFile, by_folders: Found) -> bool:
    if "/" in file.name:
        return False
    return file.called_labels or not by_folders.classes() & {row.label for row in file.rows}


def _refuse_if_rival(file: LabelFile, by_folders: Found) -> None:
    """A column under an unknown heading may be the labels, or a remark on images that folders have labelled."""
    folder_labels = by_folders.labels()
    theirs = [folder_labels.get(image, "") for image in file.first_matches()]
    columns = file.sheet.columns
    if any(same_classes(column, theirs) for column in columns.values()):
        return
    if len(columns) == 2 or file.called_labels or numbered(list(by_folders.classes())):
        raise UserError(
            f"The classes could be the folders {some(sorted(by_folders.classes()), 3)} (--label_column={FOLDER}), "
            f"or a column of {file.sheet.where} (--label_column={file.roles.labels[0]!r}). Say which."
        )


def with_folders(found: Found, by_folders: Found) -> Found:
    """A split that no file lists may still have class folders, or be unlabelled."""
    listed, classes, by_folder = found.labels(), found.classes(), by_folders.labels()
    if moved := sorted(
        name for name, label in listed.items() if (own := by_folder.get(name)) in classes and own != label
    ):
        found.notes.append(f"The label file wins where an image is in another class's folder: {some(moved, 3)}.")
    found.unlabelled = {folder: split for folder, split in by_folders.unlabelled.items() if split != "train"}
    for split, rows in by_folders.listing.items():
        if split not in found.listing and classes & set(rows.labels):
            rest = Rows()
            for name, label in zip(rows.names, rows.labels, strict=True):
                if name not in listed:
                    rest.add(name, label)
            if rest.names:
                found.listing[split] = rest
                found.notes.append(
                    f"The {split} images are labelled by their folders, such as {folder_of(rest.names[0])}"
                )
    if "train" not in found.listing and "train" in by_folders.unlabelled.values():
        found.refusal = by_folders.refusal
    for folder in list(found.unlabelled):
        if split_of_folder(folder) != UNLABELLED and any(name.startswith(folder) for name in listed):
            del found.unlabelled[folder]
    return found


def why_unused(file: LabelFile) -> str:
    if not file.has_labels:
        advice = "; `vitlt predict` can label the images that it lists" * (file.split in ("test", UNLABELLED))
        return f"Passed over {file.name}, which has no labels{advice}."
    why = "the labels come from elsewhere" if file.sure else "no heading plainly means the class"
    why = file.doubt or (why if any(file.first_matches()) else "its images are not here")
    return f"Passed over {file.name}, since {why}. To use it, give that file instead of the folder."
