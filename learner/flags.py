"""The flags that a model's first step fixes, checked against the model before any slow work."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cil.learner.data.dataset import Dataset
from cil.learner.method import METHODS, Request
from cil.runtime.errors import CilError, raise_together
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import MAX_SIDE, Settings

Size = int | str | tuple[int, int]
Configure = Callable[[Request, Dataset], Settings]
MIN_SIDE = 16


def parse_size(size: Size, flag: str = "--size") -> tuple[int, int]:
    """`N`, `WxH` or (width, height)."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9}))?\s*", text):
        width, height = int(match[1]), int(match[2] or match[1])
        if min(width, height) >= MIN_SIDE and max(width, height) <= MAX_SIDE:
            return width, height
    raise CilError(f"{flag} {text} is not a size. Give N or WxH, each from {MIN_SIDE} to {MAX_SIDE}, such as 448x336.")


@dataclass(frozen=True)
class FixedFlags:
    """None means that the flag was not given."""

    method: str | None
    backbone: str | None
    size: tuple[int, int] | None
    preset: str | None
    min_images: int | None
    tile: tuple[int, int] | None = None

    @classmethod
    def parse(
        cls,
        method: str | None = None,
        backbone: str | None = None,
        size: Size | None = None,
        preset: str | None = None,
        min_images: int | None = None,
        tile: Size | None = None,
    ) -> "FixedFlags":
        size_wh = None if size is None else parse_size(size)
        return cls(method, backbone, size_wh, preset, min_images, None if tile is None else parse_size(tile, "--tile"))

    def settings(self, data: Dataset, options: Mapping[str, str], configure: Configure) -> Settings:
        """Of a new model, by its method's `configure`."""
        if self.tile and (self.method or "mixture", data.task) != ("mixture", "segmentation"):
            raise CilError("--tile is for segmentation with the mixture method. Leave it out.")
        settings = configure(Request(self.backbone, self.size, self.preset, options, self.tile), data)
        return replace(settings, min_images=self.min_images or 1, value_range=data.value_range)

    def check(self, model: Snapshot | None) -> None:
        if self.method is not None and self.method not in METHODS:
            raise CilError(f"There is no method {self.method!r}. Give --method one of: {', '.join(METHODS)}.")
        if model is None:
            return
        problems = [
            f"--{flag.replace('_', '-')} {show_setting(asked)} contradicts {model.folder.path}, whose first step "
            f"fixed it at {show_setting(fixed)}. Leave the flag out, or start another model with --model."
            for flag, asked in vars(self).items()
            if asked is not None and asked != (fixed := getattr(model.manifest.settings, flag))
        ]
        raise_together("The command", problems)


def check_task(data: Dataset, model: Snapshot) -> None:
    task = model.manifest.settings.task
    if data.task != task:
        layout = "images/, masks/ and classes.txt" if task == "segmentation" else "one folder of images a class"
        raise CilError(
            f"{data.where} is a {data.task} folder, and {model.folder.path} is a {task} model. "
            f"Give it {layout}, or name another model with --model."
        )


def check_choice_of_classes(classes: Sequence[str] | None, *, background: bool) -> None:
    if background and classes is not None:
        raise CilError("--background rules out every class, so it takes no --classes. Leave one of them out.")


def check_range(flag: str, value: float | None, lowest: float, highest: float = 2**32 - 1) -> None:
    if value is not None and not lowest <= value <= highest:
        raise CilError(f"{flag} {value} is out of range. Give a number from {lowest:,} to {highest:,}.")


def show_setting(value: object) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple) else "none" if value is None else str(value)
