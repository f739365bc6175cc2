"""Finding the image that an annotation names. Paths come from other computers, so only their ends can be trusted."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

from cil.learner.data.readers.layout import Split, shared_depth, split_of
from cil.learner.data.readers.tree import File, fold
from cil.runtime.errors import CilError
from cil.runtime.wording import some

Parts = tuple[str, ...]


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
