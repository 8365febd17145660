"""Defaults have changed since folder format 1. A study begun then keeps its own, so that nothing is trained again."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from vitlt.errors import UserError
from vitlt.runs.folder import Record
from vitlt.runs.study_folder import StudyDir


class Format1:
    def __init__(self, folder: StudyDir) -> None:
        self.folder = folder

    @cached_property
    def records(self) -> dict[str, Record]:
        """Of the folder's runs in format 1, by name."""
        found = {}
        for run in self.folder.all_runs():
            with suppress(UserError):  # not started, or damaged, which is reported if the study needs the run
                found[run.path.name] = run.record()
        return {name: record for name, record in found.items() if record.format_version == 1}

    def has_any(self, names: Iterable[str]) -> bool:
        return not self.records.keys().isdisjoint(names)

    def digits_vit(self) -> str | None:
        models = {record.config.model.name for record in self.records.values() if record.config.data.source == "digits"}
        return "vit_xs" if "vit_xs" in models else None

    def crops_own_images(self) -> bool:
        own = [record.config for record in self.records.values() if record.config.data.source == "custom"]
        return any(not config.input.whole_frame for config in own)
