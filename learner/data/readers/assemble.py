"""From a reader's listing to a Dataset: splits, the choice of classes, samples and the digest."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from rich.progress import Progress

from cil.learner.data.dataset import IGNORE, Dataset, LabelledObject, Sample
from cil.learner.data.readers.account import with_account
from cil.learner.data.readers.checking import Checked, check, check_sense
from cil.learner.data.readers.deep_images import settle_range
from cil.learner.data.readers.layout import Split
from cil.learner.data.readers.listing import Listing
from cil.learner.data.readers.scan import Scanned, load, load_mask
from cil.learner.data.readers.tree import File
from cil.runtime.errors import CilError
from cil.runtime.model.names import BACKGROUND, IGNORED, name_key, rejection_name
from cil.runtime.vision.contrast import ValueRange
from cil.runtime.wording import some


def assemble(where: str, listing: Listing, progress: Progress | None, files: Sequence[File] = ()) -> Dataset:
    request = listing.request
    if request.background:
        listing.entries = [replace(entry, split="train") for entry in listing.entries]
    splits = {*(entry.split for entry in listing.entries), *(split for split, _ in listing.problems)}
    held_out: Split | None = "validation" if "validation" in splits else "test" if "test" in splits else None
    if held_out and not request.scoring and splits.isdisjoint({"train", None}):
        raise CilError(f"{where} has only a {held_out} split, and cil never learns from one. Add a training split.")
    main: Split = held_out if request.scoring and held_out else "train"
    scored = None if request.scoring or request.is_unlabelled else held_out
    checked = check(where, listing, {main, scored or main}, progress)
    if scored == "validation" and (tested := sum(entry.split == "test" for entry in listing.entries)):
        listing.warnings.append(f"The test split ({tested:,} images) is neither learned nor scored.")
    if request.good:
        bad = (item.entry.image for item in checked.items if checked.shown(item) != {BACKGROUND})
        listing.leave_out("Parts that are not labelled as good", bad, meant=True)
    part, title = checked.of_split(main), where if main == "train" else f"{where} ({main} split)"
    if not part.items:
        cause = "no good part: each image shows a class" if request.good else "only copies of training images"
        raise CilError(f"{title} has {cause}. Give another folder.")
    if request.background and (shown := part.drawn() or [item.entry.kind for item in part.items if item.entry.kind]):
        cause = f"has labels that show {some(dict.fromkeys(shown))}, and --background is for images without any object"
        raise CilError(f"{where} {cause}. Give it as --new-classes, or remove the images that show objects.")
    names = [] if request.is_unlabelled else _choose_classes(title, part, request.classes, request.scoring)
    check_sense(title, part)
    data = _build(title, part, names, settle_range(title, part), scoring=request.scoring)
    rest, learned = checked.of_split(scored), set(map(name_key, names))
    if names := [name for name in rest.drawn() if name_key(name) in learned]:
        validation = _build(f"{where} ({scored} split)", rest, names, data.value_range, scoring=True)
        data = replace(data, validation=validation)
    elif scored:
        listing.warnings.append(f"The {scored} split shows none of these classes, so it is not scored.")
    return with_account(data, part, files)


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
    ignored = not drawn and any(IGNORED in part.shown(item) for item in part.items if not item.entry.kind)
    # Background alone can be scored, since it shows false alarms. Learning it would train the old classes away.
    if not names and (ignored or classes or not scoring):
        cause = f"declares {some(sorted(absent))}, and no image shows any." if absent else "has no labelled object."
        hint = " Masks need each class's own value, not 255, which is ignored." if ignored else ""
        raise CilError(f"{where} {cause}{hint} Label the objects, or give it as --background or --good if it has none.")
    if absent:
        part.listing.warnings.append(f"Declared but never drawn, and so skipped: {some(sorted(absent), 10)}.")
    return names


def _build(where: str, part: Checked, classes: Sequence[str], value_range: ValueRange, *, scoring: bool) -> Dataset:
    """Any class but `classes` becomes "none of these". In classification its images are left out."""
    task = part.listing.task
    label_of = {name: label for label, name in enumerate(classes, 1)}
    keys = {0: "", IGNORE: "\n", **{label: name_key(name) for name, label in label_of.items()}}
    codes = {(item.entry.legend, region.code) for item in part.items for region in item.regions}
    boxed = {part.meanings[legend][code] for legend, code in codes if code in legend.boxes} & label_of.keys()
    mixed = {part.meanings[legend][code] for legend, code in codes if code not in legend.boxes} & boxed
    labels = label_of | ({IGNORED: IGNORE} if part.reserved else {})
    # A step outlines every box. A score has no outliner, so it cannot tell which of a box's pixels are right.
    unscored = mixed if scoring else set()
    tables = {
        legend: {code: labels.get(name, 0) for code, name in names.items()} for legend, names in part.meanings.items()
    }
    for legend, table in tables.items():
        table |= {code: IGNORE for code in legend.boxes if part.meanings[legend][code] in unscored}
    are_boxes = {legend: {code: int(code in legend.boxes) for code in table} for legend, table in tables.items()}
    pixels: Counter[int] = Counter()
    samples: list[tuple[bytes, Sample]] = []
    image_bytes = 0
    for item in part.items:
        table = tables[item.entry.legend]
        fingerprints: Counter[int] = Counter()
        for region in item.regions:
            fingerprints[table[region.code]] += region.fingerprint
        if task == "classification" and 0 in fingerprints:
            part.listing.leave_out("Images of classes that are not learned", [item.entry.image], meant=True)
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
            unmasked_defect=item.entry.kind if task == "segmentation" else None,
            load_boxes=partial(load_mask, item, task, are_boxes[item.entry.legend]) if mixed else None,
        )
        samples.append((content, sample))
    if pixels.keys() == {IGNORE}:
        raise CilError(f"{where} has only ignored pixels. Label the objects, and give the rest the value 0.")
    samples.sort(key=lambda pair: pair[0])
    if unscored:
        part.listing.warnings.append(f"Objects of {some(sorted(unscored))} with a box and no outline score no pixels.")
    return Dataset(
        where=where,
        format=part.listing.format,
        task=task,
        names=(BACKGROUND if task == "segmentation" else rejection_name(classes), *classes),
        samples=tuple(sample for _, sample in samples),
        pixel_counts=tuple(pixels[label] for label in range(len(classes) + 1)),
        image_bytes=image_bytes,
        digest=hashlib.sha256(task.encode() + b"".join(content for content, _ in samples)).hexdigest()[:32],
        boxed=tuple(sorted(label_of[name] for name in boxed - unscored)),
        value_range=value_range,
    )


def _objects(item: Scanned, names: Mapping[int, str], label_of: Mapping[str, int]) -> tuple[LabelledObject, ...]:
    """In an order that the label file's own does not change."""
    found = ((label_of.get(names[code], 0), box, code not in item.entry.legend.boxes) for code, box in item.objects)
    return tuple(LabelledObject(label, box, outlined) for label, box, outlined in sorted(found) if label)
