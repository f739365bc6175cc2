"""Whether a picture can be judged at all. docs/development/familiarity.md has the measurements behind the limits."""

from dataclasses import dataclass

import numpy as np

from cil.runtime.answers.picture import Quality, measure
from cil.runtime.answers.region import Region
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.folder import Snapshot

# No ordinary picture falls below these. A model that was taught poorer ones takes shares of the poorest instead.
_FLOORS = Quality(light=40, contrast=8, sharpness=0.11, unclipped=0.05)
_SHARES = Quality(light=0.25, contrast=0.25, sharpness=0.5, unclipped=0.6)
_FLOOR_IN_A_WINDOW = 0.5  # unclipped, where a value range was fitted around the taught images
_FALLEN = 0.5  # in a changed view, a measure under this share of the poorest taught is the likely cause

# The gap between two signatures is 1 less their cosine.
_LEAST_GAP = 0.3  # beyond it, a fixed camera's view has changed
_VARIED_GAP = 1 / 3  # pictures that lie this far from each other have no view in common
_DOUBT = 0.5  # divided by the number of taught pictures, since a few may be alike by chance
_USUAL = 0.9  # the quantile of the taught pictures' gaps that counts

_REASONS = {
    "light": "the picture is dark: the light may be off, or the lens covered",
    "unclipped": "the picture is clipped: most of it is white or black",
    "contrast": "the picture is blank: the lens may be covered",
    "sharpness": "the picture is blurred: the lens may be out of focus, or misted",
}
_BEYOND_RANGE = "the picture is clipped: most of it lies outside the model's value range"
_CHANGED = "the view is unlike those taught: the camera may have been turned, moved or blocked"


@dataclass(frozen=True)
class Lookout:
    limits: Quality
    poorest: Quality | None  # of the taught images
    views: Array | None  # [V, E] their signatures, of length 1. None where the view cannot be compared
    sizes: Array | None  # [V, 2]. Under a region of interest, it must be as large as a taught picture
    most_gap: float
    has_window: bool

    @classmethod
    def of(cls, snapshot: Snapshot, region: Region) -> "Lookout | None":
        """None for the published methods. A model from an earlier release has only the fixed limits."""
        settings, tensors = snapshot.manifest.settings, snapshot.tensors
        if settings.method != "mixture":
            return None
        has_window = isinstance(settings.value_range, tuple)
        floors = _FLOORS._replace(unclipped=_FLOOR_IN_A_WINDOW) if has_window else _FLOORS
        if "scene/centre" not in tensors:
            return cls(floors, None, None, None, np.inf, has_window)
        poorest, gaps = Quality(*tensors["scene/least"].tolist()), tensors["scene/gaps"]
        compares = region.tile_wh == settings.tile  # other tiles show another scale
        return cls(
            limits=Quality(*np.minimum(floors, np.multiply(_SHARES, poorest))),
            poorest=poorest,
            views=unit_length(tensors["scene/centre"]) if compares else None,
            sizes=tensors["scene/size"] if region.roi_xywh else None,
            most_gap=most_gap(gaps, int(tensors["scene/images"].sum())),
            has_window=has_window,
        )

    def obstacle(self, picture: Pixels, signatures: Array | None) -> str | None:
        """Why the picture cannot be judged, if so. `signatures` are the head's output `view`, for each tile."""
        quality = measure(picture)
        if reason := self._first_under(quality, self.limits):
            return reason
        if signatures is None or self.poorest is None or not self._has_changed(picture, signatures):
            return None
        return self._first_under(quality, Quality(*np.multiply(_FALLEN, self.poorest))) or _CHANGED

    def _first_under(self, quality: Quality, limits: Quality) -> str | None:
        if self.has_window and quality.unclipped < limits.unclipped:
            return _BEYOND_RANGE
        return next((text for name, text in _REASONS.items() if getattr(quality, name) < getattr(limits, name)), None)

    def _has_changed(self, picture: Pixels, signatures: Array) -> bool:
        if self.views is None or (self.sizes is not None and list(picture.shape[1::-1]) not in self.sizes.tolist()):
            return False
        signature = unit_length(np.atleast_2d(signatures).mean(0))
        return bool(1 - (self.views @ signature).max() > self.most_gap)


def most_gap(gaps: Array, images: int) -> float:
    """From the nearest taught view. One picture has no gap, for it cannot tell a fixed camera from varied photos."""
    usual = float(np.quantile(gaps, _USUAL)) if len(gaps) else _VARIED_GAP
    return _LEAST_GAP / (1 - usual / _VARIED_GAP) + _DOUBT / images if usual < _VARIED_GAP else np.inf


def unit_length(vectors: Array) -> Array:
    vectors = vectors.astype(np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))
