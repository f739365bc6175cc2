"""The first part of a step: reading its folder or frames, and checking that they suit the model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.data.frames import Frame, frames_dataset
from cil.learner.data.readers import read_dataset
from cil.learner.data.readers.listing import WantedRange
from cil.learner.flags import check_choice_of_classes, check_task
from cil.runtime.errors import CilError, raise_together
from cil.runtime.model.folder import Snapshot
from cil.runtime.vision.contrast import parse_value_range, show_value_range


@dataclass(frozen=True)
class ReadOptions:
    model: Snapshot | None
    classes: Sequence[str] | None
    background: bool
    value_range: WantedRange
    mask_threshold: int | None
    good: bool = False
    format: str | None = None
    assume: str | Sequence[str] = ()

    @classmethod
    def of(
        cls,
        model: Snapshot | None,
        classes: Sequence[str] | None,
        background: bool,
        value_range: str | tuple[float, float] | None,
        mask_threshold: int | None,
        *,
        good: bool = False,
        format: str | None = None,
        assume: str | Sequence[str] = (),
    ) -> "ReadOptions":
        check_choice_of_classes(classes, background=background)
        if good and (background or classes is not None):
            raise CilError("--good takes parts that show no class, so it goes with neither --background nor --classes.")
        wanted = wanted_range(model, value_range)
        return cls(model, classes, background, wanted, mask_threshold, good, format, assume)

    def folder(self, path: Path, progress: Progress) -> Dataset:
        """Its doubts are left to the caller."""
        return self._read(path, progress, classes=self.classes, good=self.good, background=self.background)

    def step_data(self, source: str | os.PathLike[str] | Sequence[Frame] | Dataset, progress: Progress) -> Dataset:
        if isinstance(source, str | os.PathLike):
            data = self.folder(Path(source), progress)
            if not progress.disable:
                for line in (f"{data.where}: {data.format}. {data.account}", *(f"note: {x}" for x in data.warnings)):
                    progress.console.print(line, markup=False, highlight=False, soft_wrap=True)
        elif isinstance(source, Dataset):
            data = self._suited(source)
        elif self.background or self.classes is not None:
            raise CilError("background and classes are for folders. Frames say themselves what they show.")
        else:
            data = self._suited(frames_dataset(source, self.model.manifest if self.model else None))
        raise_together(data.where, data.doubts)
        if self.model is None and len(data.names) == 1 and not self.good:
            raise CilError(
                f"{data.where} holds background alone, and there is no model to correct. Learn a class first."
            )
        return data

    def scoring_data(self, path: Path, progress: Progress) -> Dataset:
        """For --val."""
        data = self._read(path, progress, scoring=True)
        raise_together(data.where, data.doubts)
        if self.model and not any(self.model.manifest.find(name) for name in data.names[1:]):
            raise CilError(f"--val {data.where} labels none of the model's classes. Give a folder that does.")
        return data

    def _read(self, path: Path, progress: Progress, **purpose: object) -> Dataset:
        data = read_dataset(
            path,
            value_range=self.value_range,
            mask_threshold=self.mask_threshold,
            model_task=self.model.manifest.settings.task if self.model else None,
            format=self.format,
            assume=self.assume,
            progress=progress,
            **purpose,
        )
        return self._suited(data)

    def _suited(self, data: Dataset) -> Dataset:
        if self.model and not self.good:
            check_task(data, self.model)
        return data


def wanted_range(model: Snapshot | None, flag: str | Sequence[float] | None = None) -> WantedRange:
    """The model's own, or for a first step that of --value-range."""
    asked = None if flag is None else parse_value_range(flag)
    if model is None:
        return asked or "fit"
    fixed = model.manifest.settings.value_range
    if asked and show_value_range(asked) != show_value_range(fixed):
        raise CilError(
            f"--value-range {show_value_range(asked)} contradicts {model.folder.path}, whose first step fixed it at "
            f"{show_value_range(fixed)}. Leave the flag out, or start another model with --model."
        )
    return fixed
