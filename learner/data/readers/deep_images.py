"""The value range under which a folder's 16-bit and float images are read, and what they lose under it."""

from collections.abc import Sequence
from typing import Literal

from cil.learner.data.readers.checking import Checked
from cil.runtime.errors import CilError
from cil.runtime.model.folder import Snapshot
from cil.runtime.vision.contrast import (
    FAINT_LEVELS,
    ValueRange,
    fit_window,
    is_clipped,
    levels_kept,
    parse_value_range,
    show_value_range,
)
from cil.runtime.wording import some

WantedRange = ValueRange | Literal["fit"]
_BLANK_LEVELS = 2


def wanted_range(model: Snapshot | None, flag: str | Sequence[float] | None = None) -> WantedRange:
    """The model's own, or for a first step that of --value-range."""
    asked = None if flag is None else parse_value_range(flag)
    if model is None:
        return asked or "fit"
    fixed = model.manifest.settings.value_range
    if asked and show_value_range(asked) != show_value_range(fixed):
        raise CilError(
            f"--value-range {show_value_range(asked)} contradicts {model.folder.path}, whose first step fixed it at "
            f"{show_value_range(fixed)}. Leave the flag out, or start another model with --model."
        )
    return fixed


def settle_range(where: str, part: Checked, wanted: WantedRange, *, learning: bool) -> ValueRange:
    """Adds its notes to the listing."""
    extents = {item.entry.image: item.extent for item in part.items if item.extent}
    if wanted == "own" or not extents:
        return "own" if wanted == "fit" else wanted
    warnings = part.listing.warnings
    if wanted == "fit":
        window = fit_window(list(extents.values()))
        warnings.append(
            f"The images have more than 8 bits. The values {window[0]:g} to {window[1]:g} span black to white, "
            "in every later image too. A first step can set another range with --value-range."
        )
        return window
    window, shown = wanted or (0, 65535), show_value_range(wanted)
    if clipped := [image for image, extent in extents.items() if is_clipped(extent, window)]:
        cause = f"Some images lie mostly outside the value range {shown}, and are clipped: {some(clipped, 2)}."
        part.listing.doubt(f"{cause} Start another model with a wider --value-range.", "clipping-harmless")
    levels = max(levels_kept(extent, window) for extent in extents.values())
    if levels < FAINT_LEVELS and any(low < high for low, high in extents.values()):
        found = f"{min(low for low, _ in extents.values()):g} to {max(high for _, high in extents.values()):g}"
        cause = f"{where} has images with values from {found}, which the value range {shown} leaves"
        remedy = "Start another model from them, with --value-range wide enough for all its images."
        if learning and levels < _BLANK_LEVELS:
            raise CilError(f"{cause} blank. {remedy}")
        warnings.append(f"{cause} only {levels + 1:.0f} of 256 grey levels.")
    return wanted
