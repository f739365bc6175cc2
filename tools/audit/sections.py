"""An audit as explained tables, which the terminal and the page both show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cil.runtime.wording import count
from cil.tools.audit.accounting import EXEMPLARS_A_CLASS
from cil.tools.audit.closeness import CONFUSABLE_BELOW
from cil.tools.audit.report import Audit, FileEntry, Pair, StepEntry, TensorEntry
from cil.tools.audit.wording import share, size

PAIRS_SHOWN = 5  # and every confusable one
HEAD_TENSORS_SHOWN = 8


class Term(NamedTuple):
    """A cell that explains itself."""

    name: str
    meaning: str


Row = Sequence[str | int | float | Term | None]


class Bar(NamedTuple):
    name: str
    value: int
    label: str
    hollow: bool = False  # it shows something that is not there


class Bars(NamedTuple):
    caption: str
    bars: Sequence[Bar]


class Columns(NamedTuple):
    caption: str
    sizes: Sequence[int]  # one for each step


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str
    columns: Sequence[str]
    rows: Sequence[Row]
    total: Row | None = None
    plot: Bars | Columns | None = None

    @property
    def column_kinds(self) -> list[str]:
        columns = zip(*self.rows, strict=True)
        return ["number" if any(isinstance(cell, int | float) for cell in cells) else "text" for cells in columns]


# Each with whether it was computed from the user's images.
_PARTS = {
    "store": (Term("Store", "The model's memory: class names, a few averages for each class, and a log."), "Yes"),
    "head": (Term("Head", "A small network that turns the backbone's numbers into answers."), "Yes"),
    "backbone": (Term("Backbone", "A public, ready-made network that describes a picture in numbers."), "No"),
    "weights": (Term("Weights", "The trained network again, in the form that the next step starts from."), "Yes"),
    "undo": (
        Term("Other steps", "The same parts as they were at other steps, and their list, for undo and redo."),
        "Yes",
    ),
    "checkpoint": (Term("Checkpoint", "The network of an unfinished step, so that training can resume."), "Yes"),
    "lock": (Term("Lock", "An empty file that keeps two commands from changing the model at once."), "No"),
    "pack": (Term("Pack", "The store and the model's networks in one file, to carry to another device."), "In part"),
    "engine": (Term("Engines", "Copies of models' networks, compiled to run fast on this computer."), "In part"),
    "picture": (Term("Images and videos", "Not written by cil."), "Unknown"),
    "foreign": (Term("Foreign files", "Not written by cil."), "Unknown"),
    "leftover": (Term("Leftovers", "From a command that was stopped, or is still running."), "Unknown"),
    "unverified": (Term("Unverified files", "Unreadable, or named by no store that opens."), "Unknown"),
}
_TRAINED_BACKBONE = Term("Backbone", "A network that describes a picture in numbers. This method trains it."), "Yes"
_BACKGROUND = Term("Background", "Prototypes of whatever belongs to no class, such as floors and walls.")
GROUPS = {
    "shared": Term("Shared", "Statistics of how features vary, over all classes together."),
    "curvature": Term("Corrections", "Sums over all the pixels taught, which say how firmly each class is held."),
    "good": Term("Good parts", "Averages of patches of good parts, and one score for each image that was held out."),
    "scene": Term("Views", "Averages over whole pictures, with their size, by which it knows when it cannot judge."),
    "unknown": Term("Unknown", "One distance for each of some images, which sets when the answer is “unknown”."),
}
_HEADER = Term("Header", "The store's table of contents: names, settings, checksums and the log.")


def overview(audit: Audit) -> list[Section]:
    """For every reader."""
    sections = [_parts(audit)]
    if audit.model_hash:
        sections += [_comparison(audit), _classes(audit), _history(audit)]
    if audit.cache_files:
        introduction = "The cache lies outside the model, and can be deleted at any time."
        sections.append(_by_part("What is in cil's cache", introduction, audit.cache_files, audit))
    return [section for section in sections if section.rows]


def appendix(audit: Audit) -> list[Section]:
    """For an engineer who checks the overview."""
    sections = (_tensors(audit), _head(audit), _closest(audit)) if audit.model_hash else ()
    return [section for section in sections if section.rows]


def _parts(audit: Audit) -> Section:
    introduction = (
        f"Every byte of the {audit.subject} is in one of these parts. "
        "A network is a fixed calculation with many numbers in it, which are set by training."
    )
    return _by_part("What is stored", introduction, audit.files, audit, plotted=True)


def _by_part(title: str, introduction: str, files: list[FileEntry], audit: Audit, *, plotted: bool = False) -> Section:
    counts, sizes = Counter[str](), Counter[str]()
    for entry in files:
        part = "picture" if entry.picture else entry.role
        counts[part] += 1
        sizes[part] += entry.bytes
    parts = _PARTS if audit.method == "mixture" else _PARTS | {"backbone": _TRAINED_BACKBONE}
    whole, ranked = sizes.total(), sizes.most_common()
    bars = [Bar(parts[part][0].name, used, f"{size(used)} · {share(used, whole)}") for part, used in ranked if used]
    return Section(
        title,
        introduction,
        ("Part", "Computed from your images", "Files", "Bytes"),
        [(*parts[part], counts[part], used) for part, used in ranked],
        total=("All", None, len(files), whole),
        plot=Bars("The size of each part, and its share of the whole.", bars) if plotted and len(bars) > 1 else None,
    )


def _comparison(audit: Audit) -> Section:
    stored = {
        "The store": audit.store_bytes,
        "The store and the head": audit.head_bytes and audit.store_bytes + audit.head_bytes,
    }
    if audit.method != "mixture" and audit.head_bytes:  # what it has learned is in its backbone too
        stored[f"The whole {audit.subject}"] = audit.total_bytes
    imagined = {f"If all {count(audit.images, 'image')} were kept": audit.image_bytes}
    if audit.exemplar_images < audit.images:
        some_kept = f"If {audit.exemplar_images:,} were kept, up to {EXEMPLARS_A_CLASS} a class"
        imagined = {some_kept: audit.exemplar_bytes, **imagined}
    bars = [Bar(name, used, size(used)) for name, used in stored.items() if used]
    bars += [Bar(name, used, size(used), hollow=True) for name, used in imagined.items() if used]
    return Section(
        "For comparison: what keeping images would take",
        f"Many systems keep some old images, often {EXEMPLARS_A_CLASS} for each class, so that they do not forget. "
        "cil keeps numbers in their place. The cases that begin with “If” are only calculated, from the log.",
        ("Case", "Stored", "Times the store", "Bytes"),
        [(bar.name, "No" if bar.hollow else "Yes", bar.value / audit.store_bytes, bar.value) for bar in bars],
        plot=Bars("Filled bars are stored. Dashed outlines are not stored, and only a comparison.", bars),
    )


def _classes(audit: Audit) -> Section:
    rows: list[Row] = [
        (item.name, item.value, item.step, item.images, item.centres, item.fewest_images, item.bytes)
        for item in audit.classes
    ]
    if audit.background_centres:
        counts = audit.background_centres, audit.background_fewest_images
        rows.append((_BACKGROUND, None, None, None, *counts, audit.background_bytes))
    rows += [(GROUPS[g.name], None, None, None, g.centres or None, g.fewest_images, g.bytes) for g in audit.groups]
    rows.append((_HEADER, *[None] * 5, audit.header_bytes))
    prototypes = (
        audit.background_centres + sum(item.centres for item in audit.classes) + sum(g.centres for g in audit.groups)
    )
    return Section(
        "What the store holds for each class",
        "A class is remembered as a few prototypes, each an average over patches or images that look alike. The more "
        "images stand behind a prototype, the less it says about any one of them. “Fewest images” is the lowest such "
        "number in the class, and “Label” is the number that stands for the class in the model's answers. "
        "An image may show several classes or none, so the images are not added up here.",
        ("Class", "Label", "First step", "Images with it", "Prototypes", "Fewest images", "Bytes"),
        rows,
        total=("Whole store", None, None, None, prototypes, None, audit.store_bytes),
    )


def _history(audit: Audit) -> Section:
    rows: list[Row] = [
        (_deed(step), step.date, step.images, step.image_bytes, step.growth_bytes) for step in audit.steps
    ]
    return Section(
        "How the model came to be",
        "The store logs every step, with its date and any comment. Of a step's images the log keeps their number, "
        "their total size and one checksum of them all.",
        ("Step", "Date", "Images seen", "Their bytes (not stored)", "Bytes added to the store"),
        [*rows, ("Header", None, None, None, audit.header_bytes)],
        total=("Whole store", None, audit.images, audit.image_bytes, audit.store_bytes),
        plot=Columns("The store without its header, after each step.", [step.tensor_bytes for step in audit.steps]),
    )


def _deed(step: StepEntry) -> str | Term:
    deed = f"{step.step}. {step.change[0].upper()}{step.change[1:]}"
    return Term(deed, step.comment) if step.comment else deed


def _tensor_row(tensor: TensorEntry) -> Row:
    return tensor.name, tensor.dtype, " x ".join(map(str, tensor.shape)), tensor.bytes


def _head(audit: Audit) -> Section:
    shown, others = audit.head_tensors[:HEAD_TENSORS_SHOWN], audit.head_tensors[HEAD_TENSORS_SHOWN:]
    rows = [*map(_tensor_row, shown)]
    if others:
        rows.append((count(len(others), "smaller tensor"), None, None, sum(tensor.bytes for tensor in others)))
    if rows and audit.head_bytes:
        rows.append(("Operations", None, None, audit.head_bytes - sum(item.bytes for item in audit.head_tensors)))
    return Section(
        "The head's tensors",
        "The head is a list of operations and these tables of numbers. Some were computed from your images, and "
        "the others are constants.",
        ("Tensor", "Type", "Shape", "Bytes"),
        rows,
        total=("Whole head", None, None, audit.head_bytes),
    )


def _tensors(audit: Audit) -> Section:
    return Section(
        "The store's tensors",
        "These tables of numbers are the whole store. One whose name starts with rows/ has a row for each prototype, "
        "and the others belong to the groups that the overview names. None holds pixels.",
        ("Tensor", "Type", "Shape", "Bytes"),
        [*map(_tensor_row, audit.tensors), ("Header", None, None, audit.header_bytes)],
        total=("Whole store", None, None, audit.store_bytes),
    )


def _closest(audit: Audit) -> Section:
    shown = [pair for rank, pair in enumerate(audit.closest) if pair.confusable or rank < PAIRS_SHOWN]
    return Section(
        "Classes that look alike",
        "This concerns accuracy, and not storage. The distance says how far apart two classes' prototypes lie, in "
        f"units of their own spread. Below {CONFUSABLE_BELOW:g}, the model may mistake one for the other.",
        ("Classes", "May be confused", "Distance"),
        [(" and ".join(pair.classes), *_closeness(pair)) for pair in shown],
    )


def _closeness(pair: Pair) -> Row:
    return (
        ("Too few images to tell", None) if pair.too_few_images else ("Yes" if pair.confusable else "No", pair.distance)
    )
