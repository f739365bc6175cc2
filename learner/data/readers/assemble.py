"""From a reader's listing to a Dataset: splits, the choice of classes, samples and the digest."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from rich.progress import Progress

from cil.learner.data.dataset import IGNORE, Dataset, LabelledObject, Sample
from cil.learner.data.readers.checking import Checked, check
from cil.learner.data.readers.deep_images import WantedRange, settle_range
from cil.learner.data.readers.layout import Split
from cil.learner.data.readers.listing import Legend, Listing
from cil.learner.data.readers.scan import Scanned, load
from cil.runtime.errors import CilError
from cil.runtime.model.names import BACKGROUND, IGNORED, name_key, rejection_name
from cil.runtime.vision.contrast import ValueRange
from cil.runtime.wording import some


def assemble(
    where: str,
    listing: Listing,
    *,
    classes: Sequence[str] | None,
    scoring: bool,
    value_range: WantedRange = "fit",
    progress: Progress | None,
) -> Dataset:
    sizes = Counter(entry.split for entry in listing.entries)
    splits = {*sizes, *(split for split, _ in listing.problems)}
    held_out: Split | None = "validation" if "validation" in splits else "test" if "test" in splits else None
    if held_out and not scoring and splits.isdisjoint({"train", None}):
        raise CilError(
            f"{where} has only a {held_out} split, and cil never learns from one. "
            "Add a training split, or rename this one to train."
        )
    main: Split = held_out if scoring and held_out else "train"
    checked = check(where, listing, {main, held_out or main}, progress)
    if held_out == "validation" and sizes["test"]:
        listing.warnings.append(f"The test split ({sizes['test']:,} images) is neither learned nor scored.")
    part = checked.of_split(main)
    title = where if main == "train" else f"{where} ({main} split)"
    names = _choose_classes(title, part, classes, scoring)
    listing.warnings += _repeated_images(checked)
    settled = settle_range(title, part, value_range, learning=not scoring)
    data = build(title, part, names, settled)
    if held_out and not scoring:
        rest = checked.of_split(held_out)
        learned = {name_key(name) for name in names}
        if scored := [name for name in rest.drawn() if name_key(name) in learned]:
            data = replace(data, validation=build(f"{where} ({held_out} split)", rest, scored, settled))
        else:
            listing.warnings.append(f"The {held_out} split shows none of these classes, so it is not scored.")
    return replace(data, warnings=tuple(dict.fromkeys(listing.warnings)))


def _choose_classes(where: str, part: Checked, classes: Sequence[str] | None, scoring: bool) -> list[str]:
    drawn = part.drawn()
    known = {name_key(name): name for name in (*part.declared(), *drawn)}
    if classes is not None:
        unknown = [repr(name) for name in classes if name_key(name) not in known]
        if unknown or not classes:
            asked = some(unknown) or "no class"
            raise CilError(f"--classes names {asked}, and {where} has: {some(drawn, 30)}. Choose among those.")
        known = {name_key(name): known[name_key(name)] for name in classes}
    names = [name for name in drawn if name_key(name) in known]
    absent = [known[key] for key in known.keys() - map(name_key, names)]
    ignored = not drawn and any(IGNORED in meanings.values() for meanings in part.meanings.values())
    # Background alone can be scored, since it shows false alarms. Learning it would train the old classes away.
    if not names and (ignored or classes or not scoring):
        cause = f"declares {some(sorted(absent))}, and no image shows any." if absent else "has no labelled object."
        hint = " Masks need each class's own value, not 255, which is ignored." if ignored else ""
        raise CilError(
            f"{where} {cause}{hint} Label the objects, "
            "or give the folder as --background if it shows none of the model's classes."
        )
    if absent:
        part.listing.warnings.append(f"Declared but never drawn, and so skipped: {some(sorted(absent), 10)}.")
    return names


def _repeated_images(checked: Checked) -> list[str]:
    first: dict[bytes, Scanned] = {}
    leaked, torn = [], []
    for item in checked.items:
        twin = first.setdefault(item.image_hash, item)
        if twin.entry.split != item.entry.split:
            leaked.append(f"{twin.entry.image} = {item.entry.image}")
        elif twin.entry.legend is item.entry.legend and twin.regions != item.regions:
            torn.append(f"{twin.entry.image} = {item.entry.image}")
    causes = {
        "Held-out images are also in the training split, so the score will be too high": leaked,
        "The same image appears with different labels": torn,
    }
    return [f"{cause}: {some(pairs, 2)}." for cause, pairs in causes.items() if pairs]


def build(where: str, part: Checked, classes: Sequence[str], value_range: ValueRange) -> Dataset:
    """Any class but `classes` becomes "none of these". In classification its images are left out."""
    task = part.listing.task
    label_of = {name: label for label, name in enumerate(classes, 1)}
    keys = {0: "", IGNORE: "\n", **{label: name_key(name) for name, label in label_of.items()}}
    outlined = _outlined_classes(part)
    tables = {legend: _label_table(part, legend, label_of, outlined) for legend in part.meanings}
    pixels: Counter[int] = Counter()
    samples: list[tuple[bytes, Sample]] = []
    image_bytes = 0
    for item in part.items:
        table = tables[item.entry.legend]
        fingerprints: Counter[int] = Counter()
        for region in item.regions:
            fingerprints[table[region.code]] += region.fingerprint
        if task == "classification" and 0 in fingerprints:
            continue
        for region in item.regions:
            pixels[table[region.code]] += region.pixels
        image_bytes += item.image_bytes
        shapes = sorted((keys[label], total % 2**64) for label, total in fingerprints.items())
        content = hashlib.sha256(item.image_hash + ascii(shapes).encode()).digest()
        sample = Sample(
            name=str(item.entry.image),
            load=partial(load, item, task, table, value_range),
            size_wh=item.size_wh,
            labels=tuple(sorted(fingerprints.keys() - {IGNORE})),
            objects=_objects(item, part.meanings[item.entry.legend], label_of),
        )
        samples.append((content, sample))
    if pixels.keys() == {IGNORE}:
        raise CilError(f"{where} has only ignored pixels. Label the objects, and give the rest the value 0.")
    samples.sort(key=lambda pair: pair[0])
    boxed = tuple(label for name, label in label_of.items() if name not in outlined)
    part.listing.warnings += _ignored_boxes((sample for _, sample in samples), boxed)
    return Dataset(
        where=where,
        format=part.listing.format,
        task=task,
        names=(BACKGROUND if task == "segmentation" else rejection_name(classes), *classes),
        samples=tuple(sample for _, sample in samples),
        pixel_counts=tuple(pixels[label] for label in range(len(classes) + 1)),
        image_bytes=image_bytes,
        digest=hashlib.sha256(task.encode() + b"".join(content for content, _ in samples)).hexdigest()[:32],
        boxed=boxed,
        value_range=value_range,
    )


def _outlined_classes(part: Checked) -> set[str]:
    codes = {(item.entry.legend, region.code) for item in part.items for region in item.regions}
    names = {part.meanings[legend][code] for legend, code in codes if not legend.is_box(code)}
    return names.difference(part.reserved)


def _label_table(
    part: Checked, legend: Legend, label_of: Mapping[str, int], outlined: Collection[str]
) -> dict[int, int]:
    """A box stands in for an outline only where its class has none. Beside outlines it would blur what they teach."""
    table = {}
    for code, name in part.meanings[legend].items():
        asks_to_be_ignored = name == IGNORED and name in part.reserved
        box_among_outlines = legend.is_box(code) and name in outlined
        table[code] = IGNORE if asks_to_be_ignored or box_among_outlines else label_of.get(name, 0)
    return table


def _objects(item: Scanned, names: Mapping[int, str], label_of: Mapping[str, int]) -> tuple[LabelledObject, ...]:
    """In an order that the label file's own does not change."""
    found = ((label_of.get(names[code], 0), box, not item.entry.legend.is_box(code)) for code, box in item.objects)
    return tuple(LabelledObject(label, box, outlined) for label, box, outlined in sorted(found) if label)


def _ignored_boxes(samples: Iterable[Sample], boxed: Collection[int]) -> list[str]:
    files = [
        sample.name
        for sample in samples
        if any(not found.outlined and found.label not in boxed for found in sample.objects)
    ]
    cause = "Some objects of an outlined class have a box and no outline, and the pixels in those boxes are ignored"
    return [f"{cause}: {some(sorted(files), 2)}."] if files else []
