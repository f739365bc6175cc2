"""Good and bad parts, as MVTec AD, VisA and anomalib keep them: a folder of good images, and one for each defect."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cil.learner.data.readers import layout
from cil.learner.data.readers.documents import read_rows
from cil.learner.data.readers.layout import SPLITS, Split, kind_of, place_of, split_in_name, words
from cil.learner.data.readers.listing import Entry, Listing, NameList, Readable, background_entry
from cil.learner.data.readers.masks import add_masks, in_mask_folder
from cil.learner.data.readers.pairs import pair_by_name, path_parts
from cil.learner.data.readers.splits import folder_splits
from cil.learner.data.readers.tree import File, Tree, fold
from cil.learner.data.readers.unread import unread_labels
from cil.runtime.errors import CilError
from cil.runtime.model.names import IGNORED
from cil.runtime.wording import some

_TITLE = "good and bad parts"
_GOOD = r"good|ok|okay|normal|pass|passed|flawless|defect free|no defects?|non defective"
_BAD = r"bad|ng|nok|ko|not ok|fail(ed)?|reject(s|ed)?|defect(s|ive)?|abnormal|anomal(y|ies|ous)"
_UNKNOWN_PIXELS = NameList([IGNORED])


def _says(verdict: str, *names: str | None) -> bool:
    """Whether any of the names does. `normal_test` and `good parts` count too."""
    kept = ([word for word in words(name or "") if word not in (*SPLITS, "dir", "images", "parts")] for name in names)
    return any(re.fullmatch(rf"({verdict})( \d+)?", " ".join(name)) for name in kept)


def read(tree: Tree, listing: Listing) -> str | None:
    """The evidence is a folder of good parts, and a mask that holds the name of another part."""
    good_folders = {folders for folders in {file.folders for file in tree.images} if _says(_GOOD, *folders)}
    if not good_folders:
        return None
    images = [file for file in tree.images if not in_mask_folder(file) and not layout.is_preview(file.folders)]
    bad = [image for image in images if image.folders not in good_folders]
    pairs, spare = dict[File, Sequence[File]](), list(filter(in_mask_folder, tree.images))
    defects = {kind_of(image.folders) for image in bad} - {None}

    def is_filed_by_defect(folders: tuple[str, ...]) -> bool:
        return layout.role_of(folders) == "labels" and kind_of(folders) in defects

    # The masks may repeat the images' folders, or those without the splits, or lie all in one.
    for owners, place in ((images, place_of), (bad, _place_in_any_split), (bad, is_filed_by_defect)):
        found, spare = pair_by_name([image for image in owners if image not in pairs], spare, place, loose=True)
        pairs |= {image: masks for image, masks in found.items() if masks}
    if pairs.keys().isdisjoint(bad) and not listing.request.format:
        return None
    listing.others = "Images in no folder of good parts or of a defect"
    listing.leave_out("Masks without an image", spare)
    stated = _visa_splits(tree, listing)
    splits = {image: stated.get(image) or split_in_name(" ".join(image.folders)) or "train" for image in images}
    kinds = {masks[0]: kind_of(image.folders) for image, masks in pairs.items()}
    add_masks(tree, listing, pairs, {image: splits[image] for image in pairs}, kind=kinds.get, any_value=True)
    for image in (image for image in images if image not in pairs):
        if (is_good := image.folders in good_folders) or kind_of(image.folders):
            listing.entries.append(_unmasked(image, None if is_good else kind_of(image.folders), splits[image]))
    _settle_splits(listing)
    return _TITLE


def _place_in_any_split(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in place_of(folders) if not split_in_name(name))


def read_unlabelled(tree: Tree, listing: Listing) -> str | None:
    """For --good and --background: images without any labels."""
    request = listing.request
    if not request.is_unlabelled or (not request.format and unread_labels(tree)):
        return None
    listing.entries = [background_entry(image, split) for image, split in folder_splits(tree.images).items()]
    listing.may_hide_masks = not request.format
    if request.good and not request.format:
        listing.leave_out("Images in folders of bad parts", (x for x in tree.images if _says(_BAD, *x.folders)))
        folders = {image.folders for image in tree.images if image not in listing.left_out}
        if kinds := layout.distinct_kinds(folders):
            listing.doubt(f"{tree} has the folders {some(kinds)}. Name the one that holds good parts.", "all-good")
    return "images"


def serves(listing: Listing) -> bool:
    """Whether it will do for the request. Labels of whole images become parts without masks, if one class is good."""
    request = listing.request
    wants_parts = request.good or (request.scoring and request.model_task == "segmentation")
    if listing.task == "classification" and wants_parts:
        if good := {kind for kind in {entry.kind for entry in listing.entries} if _says(_GOOD, kind)}:
            for index, entry in enumerate(listing.entries):
                kind, split = (None, split_in_name(entry.kind or "")) if entry.kind in good else (entry.kind, None)
                listing.entries[index] = _unmasked(entry.image, kind, split or entry.split)
            listing.format, listing.task = _TITLE, "segmentation"
            _settle_splits(listing)
        elif request.good and listing.sources:  # a table or flags say what the images show
            raise CilError("No class in the labels is called good, ok or normal. If all are, give --format images.")
    return listing.task == "segmentation" or not request.is_unlabelled


def _unmasked(image: Readable, defect: str | None, split: Split) -> Entry:
    entry = background_entry(image, split)
    return replace(entry, legend=_UNKNOWN_PIXELS, kind=defect) if defect else entry


def _settle_splits(listing: Listing) -> None:
    """These layouts train on good parts alone, so their defects are test images whether or not a folder says so."""
    request, entries = listing.request, listing.entries
    is_learning = not (request.scoring or request.is_unlabelled)
    bad = {entry for entry in entries if entry.kind or entry.label is not entry.image}
    places = {entry.image.folders for entry in entries if isinstance(entry.image, File)}
    if products := layout.distinct_kinds(
        names[:at] for names in places for at, x in enumerate(names) if _says(_GOOD, x)
    ):
        listing.doubt(f"The good parts are of several products: {some(products)}. Name one's folder.", "one-product")
    tested = {entry for entry in entries if entry.split == "test"}
    if tested and (bad <= tested or not bad & tested):
        tested |= bad
        held_out: Split = "train" if is_learning else "test"
        listing.entries = [replace(entry, split=held_out if entry in tested else "train") for entry in entries]
        if is_learning:
            untested = (entry.image for entry in entries if entry not in tested)
            listing.leave_out("Good training parts", untested, meant=True)
            listing.warnings.append("The defects lie in the test split alone, so it is learned, and cannot score them.")
    elif request.scoring and all(entry.split == "train" for entry in entries):
        listing.warnings.append("There is no test split, so all parts are scored. Leave out any that were learned.")
    if is_learning:
        listing.leave_out("Bad parts without a mask", (entry.image for entry in entries if entry.kind))


def _visa_splits(tree: Tree, listing: Listing) -> dict[File, Split]:
    """VisA keeps one table for all its products, beside their folders."""
    beside = tree.path.resolve().parent / "split_csv"
    is_one_product = any(image.folders[:2] == ("Data", "Images") for image in tree.images) and beside.is_dir()
    tables = [file for file in (Tree(beside) if is_one_product else tree).files if file.name == "1cls.csv"]
    listing.sources.update(tables)
    rows = (row for table in tables for row in read_rows(table))  # object, split, label, image, mask
    splits = {path_parts(fold(row.cell(3))): SPLITS.get(fold(row.cell(1))) for row in rows}
    paths = {image: (*map(fold, (tree.title, *image.folders)), image.name)[-5:] for image in tree.images}
    return {image: split for image, path in paths.items() if (split := splits.get(path))}
