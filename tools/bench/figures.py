"""The papers' kinds of figure, as PNG: the same images after each step, and PRAKA's weight norms and drift."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from PIL import Image

from cil.learner.data.dataset import Mask, Sample
from cil.learner.praka.method import committed_network
from cil.learner.praka.network import ROTATIONS, Classifier
from cil.learner.praka.options import PRESETS
from cil.learner.training.weights import normalise
from cil.runtime.answers.overlay import palette
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.folder import Snapshot
from cil.runtime.vision.images import resize_image, resize_labels
from cil.tools.bench.contenders import Contender
from cil.tools.bench.metrics import places_of
from cil.tools.bench.model import Learned
from cil.tools.bench.plot import to_png
from cil.tools.bench.protocol import ClassSchedule
from cil.tools.bench.run import RunState

EXAMPLES = 5
TILE_WH = (192, 144)
DRIFT_CLASSES = 10
DRIFT_IMAGES = 500  # a class
DRIFT_BATCH = 50
LEGEND_ROWS = 28
WHITE = 255


@dataclass(frozen=True)
class Figures:
    schedule: ClassSchedule
    where: torch.device
    write: Callable[[Mapping[str, bytes]], None] | None  # files by name. Under torchrun, the first process alone has it

    def picture(self, learned: Learned) -> bytes:
        """The answers for the examples, one above another."""
        if not self.schedule.splits.segmenting:
            return b""
        places = places_of(learned, [image for image, _ in self._examples])
        Image.fromarray(self._painted(places)).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def finish(self, contender: Contender, state: RunState) -> None:
        if contender.later is None or self.write is None:
            return
        figures = {}
        if self.schedule.splits.segmenting:
            figures["steps"] = self._steps(state.pictures)
        if contender.first.method == "praka":
            model = state.model.snapshot
            network = committed_network(model, self.where)
            rotation = contender.later.options.get("rotation", "on").lower() in ("on", "true", "1")
            figures["weight-norms"] = weight_norms(network, self.schedule.ends[0], rotation=rotation)
            figures["drift"] = self._drift(network, model)
        for figure in figures.values():
            figure.suptitle(contender.name, x=0.01, ha="left")
        stem = contender.name.replace(" ", "-")
        self.write({f"{stem}-{kind}.png": to_png(figure) for kind, figure in figures.items()})

    @cached_property
    def _examples(self) -> list[tuple[Pixels, Mask]]:
        """For each of some later classes, a test image that shows it, if possible beside a class of the first step."""
        first, known, view = self.schedule.ends[0], self.schedule.ends[-1], self.schedule.splits.view
        samples = self.schedule.test(known)
        chosen: list[Sample] = []
        for place in np.linspace(first + 1, known, EXAMPLES).round():
            ranks = [
                (sample not in chosen, place in sample.labels, any(0 < label <= first for label in sample.labels))
                for sample in samples
            ]
            chosen.append(samples[ranks.index(max(ranks))])
        return [view(*sample.load()) if view else sample.load() for sample in chosen[: len(samples)]]

    @cached_property
    def _colours(self) -> Pixels:
        """By place in the class order. One more, white, is for ignored pixels."""
        return np.vstack([palette(self.schedule.ends[-1] + 1), np.full((1, 3), WHITE, np.uint8)])

    def _painted(self, masks: list[Array]) -> Pixels:
        return np.vstack([self._colours.take(resize_labels(mask, TILE_WH), axis=0, mode="clip") for mask in masks])

    def _steps(self, pictures: list[bytes]) -> Figure:
        images, truths = zip(*self._examples, strict=True)
        columns = {"Image": np.vstack([resize_image(image, TILE_WH) for image in images])}
        for number, picture in enumerate(pictures, start=1):
            columns[f"Step {number}"] = np.asarray(Image.open(io.BytesIO(picture)))
        columns["Truth"] = self._painted(list(truths))
        figure = Figure(figsize=(1.5 * len(columns) + 2, 1.15 * len(images) + 0.8), layout="constrained")
        for axes, (title, column) in zip(figure.subplots(1, len(columns)), columns.items(), strict=True):
            axes.imshow(column, interpolation="nearest")
            axes.hlines(TILE_WH[1] * np.arange(1, len(images)), 0, TILE_WH[0] - 1, colors="white")
            axes.set_title(title)
            axes.set_axis_off()
        # Wrong answers are named too, since they show which class took a forgotten one's place.
        _, *masks = columns.values()
        painted = {colour for _, colour in Image.fromarray(np.hstack(masks)).getcolors(len(self._colours)) or ()}
        named = zip(self.schedule.names, self._colours[1:], strict=False)
        self._legend(figure, {name: colour for name, colour in named if tuple(colour) in painted})
        return figure

    def _drift(self, network: Classifier, model: Snapshot) -> Figure:
        """The first classes' stored prototypes, and the same means under the last network, on two principal axes."""
        labels = self.schedule.labels(0)[:DRIFT_CLASSES]
        features = [self._features(network, model, label) for label in labels]
        saved, real = model.tensors["rows/centre"][: len(labels)], np.stack([each.mean(0) for each in features])
        prototypes = np.vstack([saved, real])
        origin = prototypes.mean(0)
        *_, principal_axes = np.linalg.svd(prototypes - origin, full_matrices=False)
        directions = principal_axes[:2].T
        figure = Figure(figsize=(8, 5.5), layout="constrained")
        axes, colours = figure.subplots(), self._colours[1 : len(labels) + 1]
        for vectors, pair, colour in zip(features, np.stack([saved, real], 1), colours / WHITE, strict=True):
            across, up = ((vectors - origin) @ directions).T
            axes.scatter(across, up, s=6, color=colour, alpha=0.3, linewidths=0)
            before, after = (pair - origin) @ directions
            axes.plot(*np.transpose([before, after]), color="black", linewidth=0.8)
            for point, marker in ((before, "o"), (after, "^")):
                axes.scatter(point[0], point[1], s=70, marker=marker, color=colour, edgecolors="black", zorder=3)
        distance, length = np.linalg.norm(real - saved, axis=1).mean(), np.linalg.norm(saved, axis=1).mean()
        axes.set_title(f"Prototypes as saved (●) and now (▲): {distance:.3g} apart, at a length of {length:.3g}")
        axes.set(xlabel="First principal axis", ylabel="Second principal axis")
        self._legend(figure, dict(zip(self.schedule.names, colours, strict=False)))
        return figure

    @torch.no_grad()
    def _features(self, network: Classifier, model: Snapshot, label: int) -> Array:
        """Of a class's training images, augmented as they were for its prototype."""
        settings, rng = model.manifest.settings, np.random.default_rng(label)
        preset = PRESETS[str(settings.preset)]
        samples = [sample for sample in self.schedule.splits.train.samples if label in sample.labels][:DRIFT_IMAGES]
        images = np.stack([preset.augment(*sample.load(), settings.size, rng)[0] for sample in samples])
        batches = torch.from_numpy(images).to(self.where).split(DRIFT_BATCH)
        features = [network.backbone(normalise(batch, preset.mean, preset.std)) for batch in batches]
        return torch.cat(features).cpu().numpy()

    @staticmethod
    def _legend(figure: Figure, colours: Mapping[str, Pixels]) -> None:
        patches = [Patch(color=(colour / WHITE).tolist()) for colour in colours.values()]
        columns = 1 + len(patches) // LEGEND_ROWS
        legend = figure.legend(patches, [""] * len(patches), loc="outside right center", ncols=columns, frameon=False)
        for text, name in zip(legend.get_texts(), colours, strict=True):
            text.set(text=name, parse_math=False)  # as labels, names with "_" or "$" would be read as markup


def weight_norms(network: Classifier, first_classes: int, *, rotation: bool) -> Figure:
    """The length of each output's weights, with the first step's classes and the later ones in two colours."""
    plain, rotated = (head.weight.detach().norm(dim=1).cpu().numpy() for head in (network.plain, network.rotated))
    heads = {"Rotation head": rotated, "Its upright outputs": rotated[::ROTATIONS]} if rotation else {}
    heads["The classifier"] = plain
    figure = Figure(figsize=(4 * len(heads), 3.4), layout="constrained")
    panels = figure.subplots(1, len(heads), sharey=True, squeeze=False)[0]
    for axes, (title, norms) in zip(panels, heads.items(), strict=True):
        outputs = np.arange(len(norms))
        later = outputs * len(plain) // len(norms) >= first_classes
        for label, chosen in (("First step", ~later), ("Later steps", later)):
            axes.bar(outputs[chosen], norms[chosen], width=1, label=label)
        axes.set(title=f"{title}, variance {norms.var():.2g}", xlabel="Output")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set_ylabel("Norm of its weights")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure
