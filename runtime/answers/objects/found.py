"""One object in a picture."""

from dataclasses import dataclass, field

from cil.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class FoundObject:
    """Coordinates are pixels of the whole picture, from its top left corner."""

    name: str  # of its class
    value: int  # the class's mask value
    score: float  # from 0 to 1
    box: tuple[int, int, int, int]  # x, y, width, height
    area: int  # its own pixels
    mask: Array = field(repr=False)  # bool [height, width]: its own pixels within the box
    id: int | None = None  # of its track, in a video
    _traced: list[Array] = field(default_factory=list, repr=False)  # the outline, which copies with an id share

    @property
    def outline(self) -> Array:
        """A polygon around it: [N, 2] x and y, clockwise."""
        from cil.runtime.answers.objects.outline import (
            outline_of,  # SciPy is slow to import, and masks alone do not need it
        )

        if not self._traced:
            self._traced.append(outline_of(self.mask))
        return self._traced[0] + self.box[:2]
