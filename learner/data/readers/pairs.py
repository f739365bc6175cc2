"""Finding a label's image, by its file's name or by a path in it, which may come from another computer."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations
from urllib.parse import unquote

from cil.learner.data.readers.layout import Split, place_of, shared_depth, split_of, without_role
from cil.learner.data.readers.listing import Listing, Readable
from cil.learner.data.readers.tree import File, Tree, fold
from cil.runtime.errors import CilError
from cil.runtime.wording import some

ENDINGS = ("_mask", "-mask", ".mask", "_label", "_labels", "_seg", "_segmentation", "_gt")
Parts = tuple[str, ...]
Pairs = Mapping[File, Sequence[File]]  # each image's label files. More than one is a problem


def pair_by_name(
    images: Sequence[File],
    labels: Sequence[File],
    place: Callable[[Parts], Hashable] = place_of,
    *,
    loose: bool = False,
) -> tuple[Pairs, list[File]]:
    """The pairs in each place, and the spare labels. With `loose`, a label's name need only hold its image's."""
    named: dict[tuple[Hashable, str], list[File]] = defaultdict(list)
    for image in images:
        for name in (fold(image.stem), image.name, f"/{without_role(image.stem)}"):
            named[place(image.folders), name].append(image)
    pairs: dict[File, list[File]] = {image: [] for image in images}
    spare = []
    for label in labels:
        stem, own = fold(label.stem), place(label.folders)
        names = [stem, *(stem.removesuffix(ending) for ending in (*ENDINGS, "_l"))]
        if without_role(stem) != stem:
            names.append(f"/{without_role(stem)}")
        pieces = re.split(r"([-_. ])", stem) if loose else []
        spans = sorted(combinations(range(len(pieces) + 1), 2), key=lambda span: span[0] - span[1])  # longest first
        names += ("".join(pieces[start:end]) for start, end in spans)
        owners = next((named[own, name] for name in names if (own, name) in named), [])
        owners = [image for image in owners if image.stem == label.stem] or owners
        for image in owners:
            pairs[image] += [label, *(other for other in owners if other is not image)]
        if not owners:
            spare.append(label)
    return pairs, spare


def only_label(image: File, found: Sequence[File]) -> File | None:
    if len(found) > 1:
        raise CilError(f"{image} shares its name with {some(found)}, so its labels are unclear. Rename or remove one.")
    return found[0] if found else None


def one_file_each(
    tree: Tree,
    listing: Listing,
    suffix: str,
    is_own: Callable[[File], bool],
    find: Callable[[File, File | None], Readable],
) -> dict[Readable, File] | None:
    """Each image's label file, if any file is of the format. `find` is given a file and the image that bears its name.

    That image outranks the name inside the file, which stays behind when the two are renamed together.
    """
    files = tree.with_suffix(suffix)
    if not (files and listing.request.format) and not any(map(is_own, files)):
        return None
    namesakes = {found[0]: image for image, found in pair_by_name(tree.images, files)[0].items() if len(found) == 1}
    labels: dict[Readable, File] = {}
    for file in (file for file in files if file in namesakes or is_own(file)):
        listing.sources |= {file, namesakes.get(file)}
        with listing.collecting(split_of(file.folders) or "train"):
            if labels.setdefault(image := find(file, namesakes.get(file)), file) is not file:
                raise CilError(f"{labels[image]} and {file} both label {image}. Remove one.")
    return labels


def path_parts(text: str) -> Parts:
    return tuple(part for part in posixpath.normpath(text.strip().replace("\\", "/")).split("/") if part.strip("."))


class Locator:
    """Looks only among the given files, so no annotation can make cil read outside its folder."""

    def __init__(self, images: Sequence[File]) -> None:
        self._by_path: dict[Parts, list[File]] = defaultdict(list)
        self._by_ending: dict[Parts, list[File]] = defaultdict(list)
        for image in images:
            folders = tuple(map(fold, image.folders))
            self._by_path[(*folders, image.name)].append(image)
            for start in range(len(folders) + 1):
                for name in (image.name, fold(image.stem)):
                    self._by_ending[(*folders[start:], name)].append(image)

    def candidates(self, text: str, source: File) -> list[File]:
        """The image at that path from `source`, or else those whose paths end most like it."""
        for spelling in dict.fromkeys((text.strip(), unquote(text))):
            beside = path_parts(fold("/".join((*source.folders, spelling))))
            parts = path_parts(fold(spelling))
            endings = (self._by_ending.get(parts[start:]) for start in range(len(parts)))
            if found := self._by_path.get(beside) or next(filter(None, endings), None):
                return found
        return []

    def find(self, text: str, source: File, split: Split | None = None) -> File:
        found = self.candidates(text, source)
        if not found:
            raise CilError(f"{source} names the image {text[:200]!r}, which is missing. Add it, or remove its labels.")
        if len(found) > 1:
            name = path_parts(text)[-1]

            def likeness(image: File) -> tuple[bool, int, bool]:
                nearness = shared_depth([image.folders, source.folders])
                return split_of(image.folders) == split, nearness, name.startswith(image.stem)

            best = max(map(likeness, found))
            found = [image for image in found if likeness(image) == best]
        if len(found) > 1:
            raise CilError(f"{source} names the image {text!r}, which could be {some(found, 3)}. Give its whole path.")
        return found[0]
