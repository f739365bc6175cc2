"""The numbers that shape a segmentation step. docs/development/mixture.md has the measurements behind them."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from cil.runtime.errors import CilError

Amount = Annotated[float, Meta(ge=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(ge=0.001, le=1e6)]


class Tuning(Struct, frozen=True, forbid_unknown_fields=True):
    """`--set NAME=VALUE` changes one for a step. Unlike a recipe, they do not change what stored numbers mean."""

    features: Literal["blended", "plain"] | None = None  # of a first step's recipe
    replay: Literal["on", "off"] = "on"  # off is the baseline that remembers nothing

    # What is looked at.
    zoomed_views: Annotated[int, Meta(ge=0, le=1000)] = 40  # the most in a step
    zoom_weight: Amount = 0.6  # of such a view, beside its image
    relit_share: Share = 0.4  # of the rows, whose pixel terms are taken in other light
    most_rows: Annotated[int, Meta(ge=1000, le=1_000_000)] = 120_000
    least_rows: Annotated[int, Meta(ge=1000, le=1_000_000)] = 12_000
    rows_a_view: Annotated[int, Meta(ge=1, le=100_000)] = 600

    # The prior. A first step fixes the scales, in which a larger one frees those weights.
    early_scale: Positive = 1.5
    pooled_scale: Positive = 1
    term_scale: Positive = 14
    contrast_share: Positive = 0.5  # of that, for the signed contrasts
    ridge: Positive = 400
    ridge_growth: Amount = 10  # by the root of a class's evidence, since the pixels of a large thing repeat each other

    # The weights of pixels.
    evidence: Positive = 4  # of one patch
    class_weight: Positive = 1.5
    few_images_weight: Amount = 5  # adds to that, over the root of the class's images
    most_class_weight: Positive = 3
    negative_weight: Positive = 3  # of "not this", for a new class
    ring: Annotated[int, Meta(ge=0, le=100)] = 8  # pixels around a mark, which are not its class
    lookalike: Amount = 0.9  # of the way from the scene's mean to a mark's, beyond which an unmarked pixel says nothing

    # Corrections of known classes.
    miss_weight: Positive = 5
    denial_weight: Positive = 10
    lenient_weight: Amount = 0.5  # of a missed object, in the fit that is the least change
    found_share: Share = 0.85  # of a missed object, at which it is mended
    denied_share: Share = 0.98  # the same of a false alarm,
    denial_margin: Amount = 0.3  # which must lose by these log-odds
    hold: Amount = 0.01  # on the logit at an unmarked pixel
    found_hold: Amount = 0.1  # adds to that where the class is found

    # What is remembered.
    curvature_axes: Annotated[int, Meta(ge=0, le=256)] = 32
    replay_weight: Amount = 0.5  # the most, beside that of the pixels that a prototype stands for
    replayed_class_weight: Amount = 0.6
    background_spread: Amount = 2  # times the stored one
    class_defence: Amount = 1  # the least weight of the old classes in replay, beside today's
    replay_noise: Amount = 0.6  # in standard units
    release_gap: Amount = 0.15  # of the variance around a prototype, within which today's pixels surround it
    class_release_gap: Amount = 0.5  # a class has few prototypes, so each is a looser fit than background's

    box_units: Annotated[int, Meta(ge=1, le=512)] = 40
    box_updates: Annotated[int, Meta(ge=1, le=100_000)] = 600  # the most

    @classmethod
    def of(cls, options: Mapping[str, str]) -> "Tuning":
        for name, value in options.items():
            try:
                msgspec.convert({name: value}, cls, strict=False)
            except msgspec.ValidationError as error:
                raise CilError(
                    f"mixture does not take --set {name}={value}. Its options are replay=on|off and "
                    "features=blended|plain, and the fields of Tuning in learner/mixture/tuning.py."
                ) from error
        return msgspec.convert(dict(options), cls, strict=False)
