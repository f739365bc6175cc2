"""Seeing a step's images as the backbone passes over them, for its views and its good parts."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cil.export.graphs.familiarity import signature_of, with_colours
from cil.learner.data.dataset import Sample
from cil.learner.method import Step
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.familiarity.good_step import GoodStep
from cil.learner.mixture.familiarity.views import Sighting
from cil.runtime.answers.picture import Quality, measure
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.manifest import Settings
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.images import resize_image
from cil.runtime.vision.tiles import Tile, cut_into_tiles


class Watcher:
    def __init__(self, step: Step, good: GoodStep | None) -> None:
        self._step, self._good, self._settings = step, good, step.manifest.settings
        self._tiles: list[tuple[Array, Pixels]] = []
        self._seen: dict[int, Array] = {}  # signatures, by the image's place in the step

    def see(self, features: Tensor, picture: Pixels, number: int) -> None:
        """The features of each image as it would be served, tile by tile. Images come in order."""
        self._tiles.append((features.float().cpu().numpy(), picture))
        if len(self._tiles) == len(_tiles(self._step.data.samples[number], self._settings)):
            tiles, self._tiles = self._tiles, []
            self._seen[number] = signature_of(np.stack([tile for tile, _ in tiles]), self._settings).mean(0)
            if self._good:
                self._good.add(number, torch.tensor(np.stack([with_colours(*tile, self._settings) for tile in tiles])))

    def see_all(self, backbone: Backbone) -> None:
        """For a step in which no class has a use for the features."""
        for features, origin in backbone.features((item[0], item) for item in self._pictures()):
            self.see(features, *origin)

    def sightings(self) -> list[Sighting]:
        """Without the odd ones among good parts."""
        numbers = sorted(self._seen.keys() - set(self._good.odd if self._good else ()))
        samples = [self._step.data.samples[number] for number in numbers]
        return [
            Sighting(self._seen[number], sample.size_wh, quality)
            for number, sample, quality in zip(numbers, samples, prefetch(_quality, samples), strict=True)
        ]

    def _pictures(self) -> Iterator[tuple[Pixels, int]]:
        def cut(sample: Sample) -> list[Pixels]:
            image, tiles = sample.load()[0], _tiles(sample, self._settings)
            return [resize_image(image[tile.rows.seen, tile.columns.seen], self._settings.size) for tile in tiles]

        samples = self._step.data.samples
        images = self._step.progress.track(prefetch(cut, samples, ahead=2), len(samples), description="Features")
        return ((picture, number) for number, pictures in enumerate(images) for picture in pictures)


def _tiles(sample: Sample, settings: Settings) -> list[Tile]:
    return cut_into_tiles((0, 0, *sample.size_wh), settings.tile)


def _quality(sample: Sample) -> Quality:
    return measure(sample.load()[0])
