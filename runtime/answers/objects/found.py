"""One object in a picture."""

from dataclasses import dataclass, field

from cil.runtime.answers.stretch import Stretch
from cil.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class FoundObject:
    """Coordinates are pixels of the whole picture, from its top left corner."""

    name: str  # of its class
    value: int  # the class's mask value
    score: float  # from 0 to 1
    box: tuple[int, int, int, int]  # x, y, width, height
    area: int  # its own pixels
    small_mask: Array = field(repr=False)  # bool: its own pixels within the box, at the model's size
    id: int | None = None  # of its track, in a video
    stretch: Stretch | None = field(default=None, repr=False)  # None if `small_mask` has the box's size
    _made: dict[str, Array] = field(default_factory=dict, repr=False)  # what copies with an id share

    @classmethod
    def of(cls, name: str, value: int, score: float, small_mask: Array, stretch: Stretch) -> "FoundObject":
        """`stretch` is that of the mask's own window."""
        return cls(name, value, score, stretch.box, round(stretch.total(small_mask)), small_mask, None, stretch)

    @property
    def mask(self) -> Array:
        """Bool [height, width]: its own pixels within the box."""
        if "mask" not in self._made:
            self._made["mask"] = self.stretch.of(self.small_mask) if self.stretch else self.small_mask
        return self._made["mask"]

    @property
    def outline(self) -> Array:
        """A polygon around it: [N, 2] x and y, clockwise."""
        # SciPy is slow to import, and masks alone do not need it.
        from cil.runtime.answers.objects.outline import outline_of

        if "outline" not in self._made:
            stretch = self.stretch or Stretch.none(self.small_mask.shape, self.box[:2])
            self._made["outline"] = outline_of(self.small_mask, stretch)
        return self._made["outline"].copy()
