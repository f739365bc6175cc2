"""What became of every file and every label. A file of which no reader says anything is left out, and counted."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cil.learner.data.dataset import Account, Dataset
from cil.learner.data.readers.layout import split_of, voc_role_of
from cil.learner.data.readers.listing import Listing, is_much
from cil.learner.data.readers.scan import Scanned
from cil.learner.data.readers.tree import File, fold
from cil.learner.data.readers.unread import may_hold_labels
from cil.runtime.vision.images import IMAGE_SUFFIXES
from cil.runtime.wording import some

_OTHER_IMAGES = (".avif", ".cr2", ".dcm", ".dng", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".nef")
_OTHER_FILES = "Files that are neither images nor labels"


def is_preview(file: File) -> bool:
    """Converters such as LabelMe's draw the labels over each image, in a folder of their own."""
    return any(re.search(r"visuali[sz]ation|overlay|preview|thumbnail|\bvi[sz]\b", fold(name)) for name in file.folders)


def with_account(data: Dataset, files: Sequence[File], listing: Listing, items: Sequence[Scanned]) -> Dataset:
    """`items` are those of the split that `data` holds."""
    images = {entry.image for entry in listing.entries}.difference(listing.left_out)
    labels = (listing.sources | {entry.label for entry in listing.entries}).difference(images, listing.left_out)
    left_out, lost = defaultdict(list), []
    for file in files:
        if file not in images and file not in labels:
            reason, meant = listing.left_out.get(file) or _reason(file, listing)
            left_out[reason].append(file)
            if not meant and split_of(file.folders) in (None, "train"):
                lost.append(reason)
    undrawn = defaultdict(list)
    for item in items:
        for reason in item.left_out:
            undrawn[reason].append(item.entry.label)
    account = Account(
        images=len(data.samples),
        held_out_images=len(images) - len(data.samples),
        label_files=sum(file in labels for file in files),
        files_left_out={reason: len(found) for reason, found in left_out.items()},
        labels=_label_count(data),
        held_out_labels=_label_count(data.validation) if data.validation else 0,
        labels_left_out={reason: len(found) for reason, found in undrawn.items()},
    )
    lost_labels = [reason for reason, found in undrawn.items() for _ in found]
    for noun, reasons, kept in (("files", lost, account.images), ("labels", lost_labels, account.labels)):
        if listing.request.purpose != "scoring" and is_much(len(reasons), len(reasons) + kept):
            causes = "; ".join(f"{reason} ({(left_out | undrawn)[reason][0]})" for reason in dict.fromkeys(reasons))
            listing.doubt(
                f"{len(reasons):,} {noun} would be left out, and {kept:,} learned: {causes}.", "rest-unwanted"
            )
    notes = [
        f"{reason} are left out ({len(found):,}): {some(dict.fromkeys(found), 2)}."
        for reason, found in (left_out | undrawn).items()
        if reason != _OTHER_FILES
    ]
    warnings, doubts = tuple(dict.fromkeys((*listing.warnings, *notes))), tuple(dict.fromkeys(listing.doubts))
    if listing.request.purpose == "scoring":  # which changes no model, and goes on
        warnings += doubts
    return replace(data, warnings=warnings, account=account, doubts=doubts)


def _reason(file: File, listing: Listing) -> tuple[str, bool]:
    if file.suffix in _OTHER_IMAGES:
        return "Images of a kind that cil cannot read", False
    if file.suffix not in IMAGE_SUFFIXES:
        return "Files that are not read as labels" if may_hold_labels(file) else _OTHER_FILES, True
    if is_preview(file) or voc_role_of(file.folders) == "labels":
        return "Previews and further kinds of mask", True
    return listing.others, False


def _label_count(data: Dataset) -> int:
    """Objects where the labels tell them apart, and otherwise each class of each image."""
    return sum(len(sample.objects) or len(set(sample.labels) - {0}) for sample in data.samples)
