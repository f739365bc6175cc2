"""Labels that fit their format's syntax, and still can hardly mean what it says."""

from collections import Counter
from collections.abc import Sequence

from cil.learner.data.readers.checking import Checked
from cil.learner.data.readers.layout import role_of
from cil.learner.data.readers.mask_values import MaskLegend
from cil.learner.data.readers.scan import Scanned
from cil.learner.data.readers.tree import File
from cil.runtime.errors import CilError
from cil.runtime.wording import some


def check_sense(where: str, part: Checked) -> None:
    """Adds its notes and doubts to the listing."""
    listing, items = part.listing, part.items
    boxes = sum(found.code in item.entry.legend.boxes for item in items for found in item.objects)
    beyond = [item.entry.label for item in items for _ in range(item.overshooting)]
    if len(beyond) > max(1, boxes / 4):
        listing.doubt(
            f"{len(beyond):,} boxes reach well beyond their images, as in {beyond[0]}. That happens where corners are "
            f"written in place of a size, or the images were cropped afterwards. Check them against {listing.format}.",
            "as-drawn",
        )
    pixels: Counter[bool] = Counter()
    for item in items:
        if isinstance(item.entry.legend, MaskLegend) and item.entry.legend.is_binary:
            for region in item.regions:
                pixels[part.meanings[item.entry.legend][region.code] in part.reserved] += region.pixels
    if pixels[False] > 9 * pixels[True]:
        listing.doubt(f"The masks of {where} are nearly all white, and white is the class. Invert them.", "as-drawn")
    first: dict[bytes, Scanned] = {}
    twins = ((first.setdefault(item.image_hash, item), item) for item in items)
    torn = [
        (one, other) for one, other in twins if one.entry.legend is other.entry.legend and one.regions != other.regions
    ]
    if torn:
        pairs = some((f"{one.entry.image} = {other.entry.image}" for one, other in torn), 2)
        listing.warnings.append(f"The same image appears with different labels: {pairs}.")


def refuse_masks(where: object, items: Sequence[Scanned], format_name: str) -> None:
    """Among images that should all be photos. A mask has the shape of some photo, or is filed as masks are."""
    looks = [(item, file) for item in items if isinstance(file := item.entry.image, File)]
    shapes = {_shape(item) for item, _ in looks if item.look == "photo"}
    stems = Counter((file.folders, file.stem) for _, file in looks)
    masks = [
        item
        for item, file in looks
        if item.look in ("mask", "blank")
        and (_shape(item) in shapes or stems[file.folders, file.stem] > 1 or role_of(file.folders) == "labels")
    ]
    drawn = [item.entry.image for item in masks if item.look == "mask"]
    if drawn and 8 * len(masks) >= len(items):
        raise CilError(
            f"{where} holds masks in a layout that cil does not know: {some(drawn, 2)}. Put the images in images/ and "
            f"the masks in masks/ under the same names. If they are no masks, give --format {format_name}."
        )


def _shape(item: Scanned) -> float:
    """A mask may be scaled, or stored on its side."""
    return round(min(item.size_wh) / max(item.size_wh), 2)
