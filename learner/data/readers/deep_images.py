"""The value range under which a folder's 16-bit and float images are read, and what they lose under it."""

from cil.learner.data.readers.checking import Checked
from cil.runtime.errors import CilError
from cil.runtime.vision.contrast import FAINT_LEVELS, ValueRange, fit_window, is_clipped, levels_kept, show_value_range
from cil.runtime.wording import some

_BLANK_LEVELS = 2


def settle_range(where: str, part: Checked) -> ValueRange:
    """Adds its notes and doubts to the listing."""
    request, warnings, wanted = part.listing.request, part.listing.warnings, part.listing.request.value_range
    extents = {item.entry.image: item.extent for item in part.items if item.extent}
    if wanted == "own" or not extents:
        return "own" if wanted == "fit" else wanted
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
        if levels < _BLANK_LEVELS and not (request.scoring or request.background):
            raise CilError(f"{cause} blank. {remedy}")
        warnings.append(f"{cause} only {levels + 1:.0f} of 256 grey levels.")
    return wanted
