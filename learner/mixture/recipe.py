"""The choices that a model's first step fixes, and the presets that make them."""

import math
from statistics import median

import msgspec
from msgspec import Struct, field

from cil.export.graphs.pixel_terms import TERMS
from cil.export.graphs.upsampling import SIDE, Upsampling
from cil.export.graphs.vit import PATCH, patch_grid
from cil.learner.data.dataset import Dataset
from cil.learner.method import Request
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Settings

MAX_PATCHES = 5500  # attention's memory grows with the square of this
MAX_TILE_PATCHES = 1600  # a larger tile than 640×480 is scaled down, unless --size says otherwise
EARLY_CHANNELS = 128
BACKBONES = {"dinov2-small": (12, 384), "dinov2-base": (12, 768)}  # blocks, channels


class Preset(Struct):
    backbone: str
    patches: int  # of a segmented image
    side: int  # of a classified image
    int8: bool = False


PRESETS = {
    "fast": Preset("dinov2-small", 300, 196, int8=True),
    "balanced": Preset("dinov2-small", 588, 224),
    "accurate": Preset("dinov2-base", 588, 224),
}


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """A model keeps its recipe, so new defaults never change what its numbers mean. A `name` is the stored key."""

    layers: list[int]  # the tapped blocks, counted from 1
    channels: list[int]  # how many of each one's channels are features
    prototypes: int = field(name="centres")  # for each class
    rank: int  # the most axes of the shared covariance
    # Segmentation:
    neighbour_share: float = 0  # of the last block's channels that is the mean of the patches around
    background_prototypes: int = field(default=0, name="background_centres")
    # These three describe the heads of formats 1 and 2, and are read only to migrate them.
    hidden: int = 0
    pooled_share: float = 0
    pooling_temperature: float = 0
    colour_sigma: float = field(default=0, name="colour_reach")  # of the bilateral upsampling
    space_sigma: float = field(default=0, name="space_reach")
    # Classification:
    shrinkage: float = 0
    by_angle: bool = False  # whether the nearest mean is that at the least angle, or at the least distance

    @classmethod
    def of(cls, settings: Settings) -> "Recipe":
        try:
            return msgspec.convert(settings.recipe, cls)
        except msgspec.ValidationError as error:
            raise CilError(f"This release cannot follow the model's recipe: {error}. Upgrade cil.") from error

    @property
    def taps(self) -> dict[int, int]:
        return dict(zip(self.layers, self.channels, strict=True))

    @property
    def row_width(self) -> int:
        """A segmenter's: the features, the last block's pooled, and the pixel terms."""
        return sum(self.channels) + self.channels[-1] + TERMS

    def upsampling(self, size_wh: tuple[int, int]) -> Upsampling:
        across, down = patch_grid(size_wh)
        return Upsampling((across * SIDE, down * SIDE), self.colour_sigma, self.space_sigma)


def configure(request: Request, data: Dataset) -> Settings:
    name = request.preset or "balanced"
    if name not in PRESETS:
        raise CilError(f"There is no preset {name!r}. Give --preset one of: {', '.join(PRESETS)}.")
    preset = PRESETS[name]
    backbone = request.backbone or preset.backbone
    if backbone not in BACKBONES:
        raise CilError(f"mixture has no backbone {backbone!r}. Give --backbone one of: {', '.join(BACKBONES)}.")
    depth, width = BACKBONES[backbone]
    if data.task == "segmentation":
        size = request.size_wh or _size_for(data, request.tile_wh, preset.patches)
        # The last block knows what things are, and earlier ones know where their edges lie.
        plain = request.options.get("features") == "plain"
        early = sorted({max(1, depth // part) for part in ((4,) if plain else (4, 2))})
        layers, channels = [*early, depth], [*[min(EARLY_CHANNELS, width)] * len(early), width]
        recipe = Recipe(
            layers,
            channels,
            prototypes=4 if plain else 3,
            rank=16,
            neighbour_share=0 if plain else 0.5,
            background_prototypes=64 if plain else 60,
            colour_sigma=38,
            space_sigma=0.7,
        )
    else:
        size = request.size_wh or (preset.side, preset.side)
        recipe = Recipe([depth], [width], prototypes=1, rank=256, shrinkage=0.3, by_angle=True)
    across, down = patch_grid(size)
    if across * down > MAX_PATCHES:
        raise CilError(
            f"--size {size[0]}x{size[1]} makes {across * down:,} patches, and the limit is {MAX_PATCHES:,} "
            "(1024x1024, or 1280x720). Give a smaller size, and --tile for small objects."
        )
    chosen = {key: value for key, value in msgspec.to_builtins(recipe).items() if value}
    return Settings(
        task=data.task,
        method="mixture",
        backbone=backbone,
        size=size,
        recipe=chosen,
        preset=name,
        int8=preset.int8,
        tile=request.tile_wh,
    )


def _size_for(data: Dataset, tile_wh: tuple[int, int] | None, patches: int) -> tuple[int, int]:
    """A tile keeps its own scale if it can. Otherwise the size has the shape of the tile, or of the images."""
    if tile_wh and math.prod(patch_grid(tile_wh)) <= MAX_TILE_PATCHES:
        return tile_wh
    sizes = [tile_wh] if tile_wh else [sample.size_wh for sample in data.samples]
    # Powers of 4:3 come close to the shapes of cameras: 1:1, 4:3, 16:9, 21:9, and those upright.
    power = round(median(math.log(width / height, 4 / 3) for width, height in sizes))
    down = round((patches / (4 / 3) ** min(max(power, -7), 7)) ** 0.5)
    return patches // down * PATCH, down * PATCH
