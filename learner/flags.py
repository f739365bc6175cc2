"""The flags of a step, checked against the model before any slow work."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cil.learner.data.dataset import Dataset
from cil.learner.method import METHODS, Request
from cil.runtime.errors import CilError, raise_together
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import MAX_SIDE, Manifest, Settings, clean_comment

Size = int | str | tuple[int, int]
Configure = Callable[[Request, Dataset], Settings]
MIN_SIDE = 16
MAX_FALSE_REJECTS = 50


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


@dataclass(frozen=True, kw_only=True)
class LearnFlags:
    """The keywords of `Learner.learn`, which are the flags of `cil learn`."""

    # What the images are, unless they are labelled:
    background: bool = False  # they show none of the classes
    good: bool = False  # they are good parts
    view: bool = False  # they show a view that the model is to judge
    # How to read them:
    format: str | None = None
    assume: str | Sequence[str] = ()
    classes: Sequence[str] | None = None
    value_range: str | tuple[float, float] | None = None
    mask_threshold: int | None = None
    fill_boxes: bool = False
    # Fixed by the first step:
    method: str | None = None
    backbone: str | None = None
    size: Size | None = None
    preset: str | None = None
    min_images: int | None = None
    tile: Size | None = None
    # Kept by the model until a step gives another:
    budget: int | None = None
    unknown: float | str | None = None
    false_rejects: float | None = None
    # Training:
    seed: int = 0
    epochs: int | None = None
    options: Mapping[str, object] | None = None
    # The guard, and the log:
    max_drop: float | None = None
    val: str | os.PathLike[str] | None = None
    force: bool = False
    comment: str | None = None

    def __post_init__(self) -> None:
        for flag, value in {"--min-images": self.min_images, "--budget": self.budget, "--epochs": self.epochs}.items():
            check_range(flag, value, 1)
        for flag, number in {"--seed": self.seed, "--max-drop": self.max_drop}.items():
            check_range(flag, number, 0)
        check_false_rejects(self.false_rejects)
        clean_comment(self.comment)
        if self.unknown is not None:
            parse_unknown(self.unknown)
        if self.background + self.good + self.view > 1:
            raise CilError("Give only one of background, good and view. Each is a step of its own.")

    @property
    def fixed(self) -> FixedFlags:
        return FixedFlags.parse(self.method, self.backbone, self.size, self.preset, self.min_images, self.tile)

    @property
    def chosen(self) -> dict[str, str]:
        """`options`, as --set gives them."""
        return {name: str(value) for name, value in (self.options or {}).items()}

    def check(self, model: Snapshot | None) -> None:
        self.fixed.check(model)
        method = model.manifest.settings.method if model else self.method or "mixture"
        if (self.good or self.view) and method != "mixture":
            raise CilError(f"{method} learns only labelled classes. For --good and --view, use the default method.")
        if self.view and model is None:
            raise CilError("--view adds a view to a model, and there is none. Learn a class or good parts first.")
        if self.good and model and model.manifest.settings.task != "segmentation":
            raise CilError(f"{model.folder.path} is a classifier. Learn good parts in another model, with --model.")
        if self.max_drop is not None and model and self.val is None and method != "mixture":
            raise CilError(f"--max-drop needs --val DIR with {method}, whose features move.")

    def with_limits(self, manifest: Manifest) -> Manifest:
        settings = manifest.settings
        if self.unknown is not None:
            if (settings.method, settings.task) != ("mixture", "classification"):
                raise CilError("--unknown is for classification with the mixture method. Leave it out.")
            settings = replace(settings, unknown=parse_unknown(self.unknown))
        if self.false_rejects is not None:
            if not self.good:
                raise CilError("--false-rejects goes with --good. To change it later: cil adjust --false-rejects P")
            settings = replace(settings, false_rejects=float(self.false_rejects))
        return replace(manifest, settings=replace(settings, budget=self.budget or settings.budget))

    def refuse_new_limits(self, manifest: Manifest, where: str) -> None:
        """For images that the model has learned, which make no step."""
        if self.with_limits(manifest) != manifest:
            raise CilError(
                f"{where} is already learned, and --budget changes only with a step. Give it with the next folder, or "
                "run `cil undo` and learn this one again. `cil adjust` changes --unknown and --false-rejects."
            )


def parse_unknown(distance: float | str) -> float | None:
    """As the settings hold it: None is the calibrated threshold, and 0 is off."""
    text = str(distance).strip().lower()
    try:
        number = {"auto": None, "off": 0.0}[text] if text in ("auto", "off") else float(text)
    except ValueError:
        raise CilError(f"--unknown {distance} is not a distance. Give auto, off or a number.") from None
    check_range("--unknown", number, 0)
    return number


def check_false_rejects(percent: float | None) -> None:
    if percent is not None and not 0 < percent <= MAX_FALSE_REJECTS:
        raise CilError(
            f"--false-rejects {percent} is out of range. Give a percentage above 0, up to {MAX_FALSE_REJECTS}."
        )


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
