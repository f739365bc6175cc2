"""What became of every file and every label. A file of which no reader says anything is left out, and counted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cil.learner.data.dataset import Account, Dataset
from cil.learner.data.readers.checking import Checked
from cil.learner.data.readers.layout import is_preview, split_in_name, voc_role_of
from cil.learner.data.readers.listing import Listing, is_much
from cil.learner.data.readers.tree import File
from cil.learner.data.readers.unread import may_hold_labels
from cil.runtime.vision.images import IMAGE_SUFFIXES
from cil.runtime.wording import some

_OTHER_IMAGES = (".avif", ".cr2", ".dcm", ".dng", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".nef")
_OTHER_FILES = "Files that are neither images nor labels"


def with_account(data: Dataset, part: Checked, files: Sequence[File]) -> Dataset:
    listing = part.listing
    images = {entry.image for entry in listing.entries}.difference(listing.left_out)
    labels = (listing.sources | {entry.label for entry in listing.entries}).difference(images, listing.left_out)
    unused: dict[str, list[object]] = defaultdict(list)
    undrawn: dict[str, list[object]] = defaultdict(list)
    lost_files, lost_labels = list[str](), list[str]()
    for file in (file for file in files if file not in images and file not in labels):
        reason, meant = listing.left_out.get(file) or _reason(file, listing)
        unused[reason].append(file)
        if not meant and split_in_name(" ".join(file.folders)) in (None, "train"):
            lost_files.append(reason)
    for item in part.items:
        lost_labels += item.left_out
        for reason in item.left_out:
            undrawn[reason].append(item.entry.label)
    account = Account(
        images=len(data.samples),
        held_out_images=len(images) - len(data.samples),
        label_files=len(labels.intersection(files)),
        files_left_out={reason: len(found) for reason, found in unused.items()},
        labels=_label_count(data),
        held_out_labels=_label_count(data.validation) if data.validation else 0,
        labels_left_out={reason: len(found) for reason, found in undrawn.items()},
    )
    left_out = unused | undrawn
    for noun, lost, kept in (("files", lost_files, account.images), ("labels", lost_labels, account.labels)):
        if is_much(len(lost), len(lost) + kept) and not listing.request.scoring:
            causes = "; ".join(f"{reason} ({left_out[reason][0]})" for reason in dict.fromkeys(lost))
            listing.doubt(f"{len(lost):,} {noun} would be left out, and {kept:,} learned: {causes}.", "rest-unwanted")
    left_out.pop(_OTHER_FILES, None)
    notes = (f"{why} are left out ({len(each):,}): {some(dict.fromkeys(each), 2)}." for why, each in left_out.items())
    doubts = tuple(dict.fromkeys(listing.doubts))
    warnings = (*listing.warnings, *notes, *(doubts if listing.request.scoring else ()))
    return replace(data, warnings=tuple(dict.fromkeys(warnings)), account=account, doubts=doubts)


def _reason(file: File, listing: Listing) -> tuple[str, bool]:
    if file.suffix in _OTHER_IMAGES:
        return "Images of a kind that cil cannot read", False
    if file.suffix not in IMAGE_SUFFIXES:
        return "Files that are not read as labels" if may_hold_labels(file) else _OTHER_FILES, True
    if is_preview(file.folders) or voc_role_of(file.folders) == "labels":
        return "Previews and further kinds of mask", True
    return listing.others, False


def _label_count(data: Dataset) -> int:
    """Objects where the labels tell them apart, and otherwise each class of each image."""
    return sum(len(sample.objects) or len(set(sample.labels) - {0}) for sample in data.samples)
