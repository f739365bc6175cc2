"""Mask files: their pixels as codes, and what the codes mean for the data set as a whole."""

import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from cil.learner.data.readers.class_lists import ClassList, Colour
from cil.learner.data.readers.layout import words
from cil.learner.data.readers.listing import BoxXYXY, Drawing, Listing, NameList, SizeWH, size_mismatch
from cil.learner.data.readers.tree import File
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.names import BACKGROUND, IGNORED
from cil.runtime.vision.contrast import to_eight_bits
from cil.runtime.vision.images import open_image, upright_values
from cil.runtime.wording import some

# A code below 2**16 is a grey value. Otherwise its low three bytes are red, green and blue, and one of these is set.
_RGB, _PALETTE = 1 << 24, 1 << 25
_INDEX_SHIFT = 32  # a palette's index rides above its colour
_WHITES = (255, 65535)
_WHITE = (255, 255, 255)
_VOC_VOID = (224, 224, 192)
_NOTHING = r"background|bg|none( of.*)?|nothing|void|null|others?|unlabell?ed|unknown|good|ok|normal"
_NAMES_OF_255 = ("ignore", "ignored", "unused 255")
_THRESHOLD = "For masks of one class, --mask-threshold 128 takes that grey and all above it as the class."
_SOFT = 8  # more nameless shades than this in one file are not a few forgotten classes


class Pixel(NamedTuple):
    value: int | None  # None for a colour that is not grey
    colour: Colour | None  # None for a 16-bit value

    @classmethod
    def of(cls, code: int) -> "Pixel":
        if code < _RGB:
            return cls(code, (code, code, code) if code < 256 else None)
        red, green, blue = code & 255, code >> 8 & 255, code >> 16 & 255
        grey = red if red == green == blue else None
        return cls(code >> _INDEX_SHIFT if code & _PALETTE else grey, (red, green, blue))


def draw_mask(file: File, instances: File | None, size_wh: SizeWH) -> Drawing:
    """`instances` is a second mask, in which each object has a value of its own."""
    drawing = _codes(file)
    return drawing._replace(find_objects=partial(_instances, drawing, instances)) if instances else drawing


def _codes(file: File) -> Drawing:
    with open_image(io.BytesIO(file.read()), file) as image:
        if image.format in ("JPEG", "MPO"):
            raise CilError(f"{file} is a JPEG, whose compression changes mask values. Export PNG masks. {_THRESHOLD}")
        ImageOps.exif_transpose(image, in_place=True)
        if image.has_transparency_data and not image.mode.startswith("I"):
            rgba = np.asarray(image.convert("RGBA"))
            alpha = rgba[..., 3]
            # Black ink on a transparent ground, or white all over: the alpha channel alone holds the shape.
            if np.ptp(alpha) and (not rgba[alpha > 0, :3].any() or (rgba[..., :3].min() == 255 and image.mode != "P")):
                return Drawing(alpha)
        if image.mode == "P":
            return Drawing(np.asarray(image), _palette_codes(image))
        if image.mode in ("1", "L") or image.mode.startswith("I;16"):
            return Drawing(np.asarray(image.convert("L") if image.mode == "1" else image))
        if image.mode in ("I", "F"):
            values = np.asarray(image)
            if not ((values >= 0) & (values <= 65535) & (values == np.floor(values))).all():
                raise CilError(f"{file} has values that are not whole numbers from 0 to 65535. Save it as 8-bit PNG.")
            return Drawing(values.astype(np.uint16))
        rgba = np.asarray(image.convert("RGBA"))
    colours, hidden = rgba.view("<u4")[..., 0] & np.uint32(0xFFFFFF), rgba[..., 3] == 0
    if not hidden.all() or not np.ptp(colours):  # some programs leave alpha at 0 throughout
        colours[hidden] = 0
    return Drawing(colours | np.uint32(_RGB))


def draw_binary(file: File, threshold: int | None, size_wh: SizeWH) -> Drawing:
    """White from the threshold up. Without one, any value but 0 counts, as in VisA, and soft edges are cut at half."""
    with open_image(io.BytesIO(file.read()), file) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if not (image.has_transparency_data and np.ptp(shades := np.asarray(image.convert("RGBA"))[..., 3])):
            white = 1 if image.mode == "F" else 65535 if threshold else 255
            shades = to_eight_bits(upright_values(image), (0, white)).max(axis=2)
    if not threshold and np.mean(shades[:, 1:] != shades[:, :-1]) > 0.5:
        raise CilError(
            f"{file} lies among the masks, and looks like a photo. For class folders, give --format classes."
        )
    is_soft = np.count_nonzero(np.bincount(shades.ravel())) > _SOFT and shades.max() > 127
    return Drawing(np.where(shades >= (threshold or (128 if is_soft else 1)), 255, 0).astype(np.uint8))


def _instances(classes: Drawing, file: File) -> Iterator[tuple[int, BoxXYXY]]:
    from scipy import ndimage

    instances = _codes(file).values
    if instances.shape != classes.values.shape:
        height, width = classes.values.shape
        raise size_mismatch(file, instances.shape[::-1], "its class mask", (width, height))
    numbers = np.unique(instances)
    windows = ndimage.find_objects(np.searchsorted(numbers, instances) + 1)
    for number, (rows, columns) in zip(numbers, windows, strict=True):
        if int(number) not in (0, _RGB):  # black is no object
            inside = instances[rows, columns] == number
            values, counts = np.unique(classes.values[rows, columns][inside], return_counts=True)
            value = values[counts.argmax()]
            code = value if classes.codes is None else classes.codes[value]
            yield int(code), (columns.start, rows.start, columns.stop, rows.stop)


def _palette_codes(image: Image.Image) -> Array:
    palette = np.zeros(768, np.int64)
    stored = image.getpalette() or []
    palette[: len(stored)] = stored
    colours: Array = palette.reshape(256, 3) @ [1, 1 << 8, 1 << 16]
    return colours | _PALETTE | np.arange(256, dtype=np.int64) << _INDEX_SHIFT


def _means_nothing(name: str) -> bool:
    return re.fullmatch(_NOTHING, " ".join(words(name))) is not None


class MaskLegend(NameList):
    def __init__(self, source: ClassList | str, assume: Collection[str]) -> None:
        """`source` is the list, or the name of the class of black-and-white masks that come without one."""
        self._classes = classes = None if isinstance(source, str) else source
        self._values = dict(classes.by_value if classes else ())
        self._colours = dict(classes.by_colour if classes else ())
        self._by_colour = self._has_white = self.is_binary = False
        self._zero_is_class = bool(classes and classes.zero_is_class) or "first-is-0" in assume
        if classes and not self._zero_is_class and not _means_nothing(self._values.get(0, BACKGROUND)):
            if not classes.numbered and (len(self._values) == 1 or "first-is-1" in assume):
                self._values = {value + 1: name for value, name in self._values.items()}
            elif "first-is-background" in assume:
                self._values[0] = BACKGROUND
        super().__init__([name for value, name in self._values.items() if value or not _means_nothing(name)])
        may_have_background = len(self.declared) == len(self._values) == 2 and 0 in self._values
        objects = self.declared[1:] if may_have_background and not self._zero_is_class else self.declared
        self._only = [source] if isinstance(source, str) else objects
        self.has_one_class = len(self._only) == 1
        self.needs_every_split = self.has_one_class or not _means_nothing(self._values.get(0, BACKGROUND))

    def names(self, codes: Counter[int], listing: Listing) -> Mapping[int, str]:
        pixels = {code: Pixel.of(code) for code in codes}
        palette = {pixel for code, pixel in pixels.items() if code & _PALETTE}
        # Image editors give each file a palette of its own, in which only the colours mean anything.
        is_renumbered = all(len(set(part)) < len(palette) for part in zip(*palette, strict=True))
        if is_renumbered or self._are_grey_values(palette):
            pixels = {code: Pixel.of(code & 0xFFFFFF | _RGB if code & _PALETTE else code) for code in codes}
        colours = {pixel.colour for pixel in pixels.values()}
        values = {pixel.value for pixel in pixels.values()}
        self._has_white = self.has_one_class and not values.isdisjoint(_WHITES)
        self._by_colour = None in values or (bool(self._colours) and colours <= {*self._colours, _VOC_VOID, (0, 0, 0)})
        if self._by_colour and self._colours:
            table = {(0, 0, 0): BACKGROUND, _VOC_VOID: IGNORED, **self._colours}
            table[0, 0, 0] = BACKGROUND if _means_nothing(table[0, 0, 0]) else table[0, 0, 0]
            self.declared = [name for colour, name in self._colours.items() if table[colour] != BACKGROUND]
            return {code: table[pixel.colour] for code, pixel in pixels.items() if pixel.colour in table}
        by_value = self._name_values({value for value in values if value is not None}, listing)
        return {code: by_value[pixel.value] for code, pixel in pixels.items() if pixel.value in by_value}

    def _are_grey_values(self, palette: Collection[Pixel]) -> bool:
        """PNG optimisers turn a grey mask into a palette of its greys, whose indices mean nothing."""
        greys = {(value, value, value) for value in self._values}
        between = {pixel.colour for pixel in palette} - {(0, 0, 0), _WHITE}
        return between <= greys and (bool(between) or Pixel(0, _WHITE) in palette or not self._classes)

    def _name_values(self, values: set[int], listing: Listing) -> dict[int, str]:
        table, white = dict(self._values), values.intersection(_WHITES)
        has_zero = not _means_nothing(first := table.get(0, BACKGROUND))
        if self._classes and has_zero and len(table) > 1 and not self._zero_is_class:
            # Only the numbers can tell, and they cannot tell a list from 1 from one that lacks its last line.
            from_one = not self._classes.numbered and len(table) in values - white
            table = {value + from_one: name for value, name in table.items()}
            self.declared = self.declared[not from_one :]
            taken = "the value 1" if from_one else "the background"
            cause = f"{self._classes.where} starts with {first!r}, not with background. cil would take it for {taken}."
            readings = ["first-is-background", "first-is-0", "first-is-1"]
            listing.doubt(cause, *(readings[:2] if self._classes.numbered else readings))
        self.is_binary = self._has_white and values <= {0, *_WHITES} and not white & table.keys()
        if self.is_binary:
            self.declared = self._only
            name = repr(self._only[0]) if self._classes else "named after the folder. A classes.txt can name it"
            if not listing.request.is_unlabelled:
                listing.warnings.append(f"The masks hold only 0 and {min(white)}, so white is the class {name}.")
            return {0: BACKGROUND, **dict.fromkeys(white, self._only[0])}
        if self._zero_is_class and has_zero:
            return {**dict.fromkeys(_WHITES, IGNORED), **table}
        if _means_nothing(last := table.get(255, "")) or " ".join(words(last)) in _NAMES_OF_255:
            self.declared = [name for name in self.declared if name != table[255]]
            del table[255]
        return {**dict.fromkeys(_WHITES, IGNORED), **table, 0: BACKGROUND}

    def explain(self, codes: Sequence[int]) -> str:
        pixels = [Pixel.of(code) for code in codes]
        where = self._classes.where if self._classes else None
        coloured = self._by_colour or any(pixel.value is None for pixel in pixels)
        shown = some(pixel.colour if coloured else pixel.value for pixel in pixels)
        fades_to_white = self._has_white and len(codes) > 2 and max(pixel.value or 0 for pixel in pixels) > 127
        if fades_to_white or (len(codes) > _SOFT and (where or len(codes) > 100)):
            return (
                f"has {len(codes):,} shades that name no class ({shown}): soft edges, from anti-aliasing or smooth "
                f"resizing. Export the masks with hard edges, or name every value if each is a class. {_THRESHOLD}"
            )
        if coloured and not self._colours:
            return f"has colours ({shown}), and no label map. Add a labelmap.txt with lines such as cat:255,0,0::"
        if where is None:
            return f"has the mask value {shown}, and no classes.txt names it. Add one: background, then a name a value."
        hint = f" {_THRESHOLD}" if self.has_one_class else ""
        kind = "colour" if coloured else "mask value"
        return f"has the {kind} {shown}, which {where} does not name. Add it to that file, or mend the mask.{hint}"
