"""Good and bad parts, as MVTec AD, VisA and anomalib keep them: a folder of good images, and one for each defect."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cil.learner.data.readers.account import is_preview
from cil.learner.data.readers.class_lists import ClassLists
from cil.learner.data.readers.layout import (
    SPLITS,
    Split,
    kind_of,
    split_in_name,
    split_of,
    without_role,
    words,
)
from cil.learner.data.readers.listing import Entry, Listing, NameList, Readable, background_entry, draw_nothing
from cil.learner.data.readers.locate import path_parts
from cil.learner.data.readers.mask_values import draw_defect, draw_mask
from cil.learner.data.readers.masks import Legends, in_mask_folder
from cil.learner.data.readers.pairs import only_label
from cil.learner.data.readers.request import Request
from cil.learner.data.readers.tables import read_rows
from cil.learner.data.readers.tree import File, Tree, fold
from cil.runtime.errors import CilError
from cil.runtime.model.names import IGNORED
from cil.runtime.wording import some

FORMAT = "good and bad parts"
_GOOD = re.compile(r"good|ok|okay|normal|pass|passed|flawless|defect free|no defects?|non defective")
_BAD = re.compile(r"bad|ng|nok|ko|not ok|fail(ed)?|reject(s|ed)?|defect(s|ive)?|abnormal|anomal(y|ies|ous)")
_UNKNOWN_PIXELS = NameList([IGNORED])


def _says(name: str, verdict: re.Pattern[str]) -> bool:
    """`normal_test` and `good parts` do too."""
    rest = (word for word in words(name) if word not in (*SPLITS, "dir", "images", "parts") and not word.isdigit())
    return verdict.fullmatch(" ".join(rest)) is not None


def _is_good(file: File) -> bool:
    return any(_says(name, _GOOD) for name in file.folders)


def read(tree: Tree, request: Request) -> Listing | None:
    masks = [file for file in tree.images if in_mask_folder(file)]
    images = [file for file in tree.images if not in_mask_folder(file) and not is_preview(file)]
    good = set(filter(_is_good, images))
    pairs, spare = _pair(images, masks, good) if good else ({}, [])
    if not good or not (pairs or request.format):
        return None
    listing = Listing(
        FORMAT, "segmentation", request=request, others="Images in no folder of good parts or of a defect"
    )
    listing.leave_out("Masks without an image", spare)
    legends, stated = Legends(tree, ClassLists(tree), listing), _visa_splits(tree, images, listing)
    for image in images:
        split = stated.get(image) or next(filter(None, map(split_in_name, reversed(image.folders))), "train")
        with listing.collecting(split):
            if mask := only_label(image, pairs.get(image, ())):
                legend = legends.of(mask, kind_of(image.folders))
                draw = draw_mask if legend.has_list else draw_defect
                listing.entries.append(Entry(image, mask, partial(draw, mask), legend, split))
            elif image in good:
                listing.entries.append(background_entry(image, split))
            elif kind := kind_of(image.folders):
                listing.entries.append(_unmasked(image, kind, split))
    return _settled(listing)


def from_classes(listing: Listing) -> Listing | None:
    """Labels of whole images, as parts without masks. None if no class is that of good parts."""
    good = {entry.kind for entry in listing.entries if _says(entry.kind or "", _GOOD)}
    entries = [
        background_entry(entry.image, split_in_name(entry.kind or "") or entry.split)
        if entry.kind in good
        else _unmasked(entry.image, entry.kind, entry.split)
        for entry in listing.entries
    ]
    return _settled(replace(listing, format=FORMAT, task="segmentation", entries=entries)) if good else None


def plain(tree: Tree, request: Request) -> Listing:
    """Images without any labels."""
    entries = [background_entry(image, split_of(image.folders) or "train") for image in tree.images]
    listing = Listing("images", "segmentation", entries, request, may_hide_masks=request.format is None)
    if request.purpose == "good" and request.format is None:
        bad = (image for image in tree.images if any(_says(name, _BAD) for name in image.folders))
        listing.leave_out("Images in folders of bad parts", bad)
        _doubt_several_products(listing, list(filter(_is_good, tree.images)))
    return listing


def _unmasked(image: Readable, kind: str | None, split: Split) -> Entry:
    return Entry(image, image, draw_nothing, _UNKNOWN_PIXELS, split, kind)


def _settled(listing: Listing) -> Listing:
    """These layouts train on good parts alone, so their defects are test images whether or not a folder says so."""
    purpose, entries = listing.request.purpose, listing.entries
    good = {entry for entry in entries if entry.label is entry.image and not entry.kind}
    bad = [entry for entry in entries if entry not in good]
    _doubt_several_products(listing, [entry.image for entry in good if isinstance(entry.image, File)])
    if {entry.split for entry in bad} == {"train"} and any(entry.split == "test" for entry in good):
        bad = [replace(entry, split="test") for entry in bad]
    listing.entries = [entry for entry in entries if entry in good] + bad
    if bad and all(entry.split == "test" for entry in bad):
        learned: Split = "test" if purpose == "classes" else "train"
        others = [entry.image for entry in listing.entries if entry.split != "test" and purpose == "classes"]
        listing.leave_out("Good training parts, which are for --good,", others, meant=True)
        listing.warnings += [
            "The defects lie in the test split alone, so it is learned, and cannot score them."
        ] * bool(others)
        listing.entries = [
            replace(entry, split="train") if entry.split in (learned, "validation") else entry
            for entry in listing.entries
        ]
    elif purpose == "scoring" and all(entry.split == "train" for entry in entries):
        listing.warnings.append("No part is held out, so the good ones may be those that the model has learned.")
    if purpose == "classes":
        listing.leave_out("Bad parts without a mask", (entry.image for entry in bad if entry.kind))
    return listing


def _doubt_several_products(listing: Listing, good: Sequence[File]) -> None:
    above = (file.folders[:at] for file in good for at, name in enumerate(file.folders) if _says(name, _GOOD))
    if len(products := {kind_of(folders) for folders in above} - {None}) > 1:
        names = some(sorted(map(str, products)))
        listing.doubt(f"There are good parts of several products: {names}. Name the folder of one.", "one-product")


def _pair(images: Sequence[File], masks: Sequence[File], good: set[File]) -> tuple[dict[File, list[File]], list[File]]:
    """A mask's name holds its image's. Of several such images it takes the one whose folders are most like its own."""
    by_name = defaultdict(list)
    for image in images:
        for name in {fold(image.stem), without_role(image.stem)}:
            by_name[name].append(image)
    pairs, spare = defaultdict(list), []
    for mask in masks:
        pieces, folders = re.split(r"([-_. ])", fold(mask.stem)), set(map(fold, mask.folders))
        names = {"".join(pieces[start:end]) for end in range(len(pieces) + 1) for start in range(end)}
        likeness = {
            image: (len(name), len(folders.intersection(map(fold, image.folders))), image not in good)
            for name in sorted({*names, without_role(mask.stem)}, key=len)
            for image in by_name.get(name, ())
            if fold(kind_of(mask.folders) or "") in ("", *map(fold, image.folders))
        }
        best = [image for image, score in likeness.items() if score == max(likeness.values())]
        for image in best:
            pairs[image] += [mask, *(other for other in best if other is not image)]
        spare += [mask] * (not best)
    return dict(pairs), spare


def _visa_splits(tree: Tree, images: Sequence[File], listing: Listing) -> dict[File, Split]:
    """VisA keeps one table for all its products, beside their folders."""
    files, beside = tree.files, tree.path.resolve().parent / "split_csv"
    if any(image.folders[:2] == ("Data", "Images") for image in images) and beside.is_dir():
        files = Tree(beside).files
    if (table := next((file for file in files if file.name == "1cls.csv"), None)) is None:
        return {}
    listing.sources.add(table)
    rows = read_rows(table)
    if not rows or min(image_at := rows[0].column(["image"]), split_at := rows[0].column(["split"])) < 0:
        raise CilError(f"{table} lacks the column image or split. Restore VisA's own file, or remove it.")
    splits = {path_parts(fold(row.cell(image_at))): SPLITS.get(fold(row.cell(split_at))) for row in rows}
    paths = {image: (*map(fold, (tree.title, *image.folders)), image.name)[-5:] for image in images}
    return {image: split for image, path in paths.items() if (split := splits.get(path))}
