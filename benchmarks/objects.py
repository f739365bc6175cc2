"""Objects, tracks and crossings on a plaza, and touching cells.

    python benchmarks/objects.py plaza DIR WORK [--tune] [--fill-boxes] [--bytetrack]
    python benchmarks/objects.py cells DIR WORK [--tune] [--fill-boxes] [--steps RBC WBC Platelets]

plaza: DIR holds plaza.mp4 and tracks.csv (frame, id, x, y, width, height, scored). It is taught from the boxes of every
tenth frame below 200, and scored from frame 220. Crossings are also counted on the whole clip, at nine lines.
--bytetrack needs the package `trackers`.
cells: DIR holds train/ and test/, with Pascal VOC XML. --steps learns one class a step, in that order.
--tune touches no scored frame: it scores the plaza's frames below 200, or holds out the last training images of cells.
--images N learns from the first N training images alone.
WORK keeps the models, the features and the outlines, so a second run is quick. Delete a model to learn it again.
"""

import argparse
import csv
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from feature_cache import remember_features, remembered
from object_scores import Box, Hits, idf1, true_crossings, without_unscored

from cil import Frame, Learner, Mark
from cil.learner.data.outlines.outliner import Outliner, Prompt
from cil.learner.data.outlines.windows import Window
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.folder import ModelFolder
from cil.runtime.scenes.layout import Layout, Line
from cil.runtime.scenes.scene import Scene
from cil.runtime.scenes.totals import Totals
from cil.runtime.video import VideoFile
from cil.runtime.vision.images import read_image

RATE, LINE_X, FIRST_SCORED = 7, 450, 220
LINES_X = range(250, 651, 50)
TUNING_CELLS = 25


class Labelled(NamedTuple):
    pixels: Pixels
    boxes: list[Box]


def read_plaza(folder: Path, tune: bool) -> tuple[list[Labelled], list[Labelled]]:
    boxes = defaultdict(list)
    for row in csv.DictReader((folder / "tracks.csv").read_text().splitlines()):
        x, y, width, height = (float(row[key]) for key in ("x", "y", "width", "height"))
        boxes[int(row["frame"])].append(
            Box("person", (x, y, x + width, y + height), int(row["id"]), row["scored"] == "1")
        )
    video = islice(VideoFile(folder / "plaza.mp4"), 200 if tune else None)
    frames = [Labelled(pixels, boxes[number]) for number, pixels in enumerate(video)]
    return frames[:200:10], frames


def read_cells(folder: Path, tune: bool) -> tuple[list[Labelled], list[Labelled]]:
    def read(path: Path) -> Labelled:
        boxes = []
        for item in ElementTree.parse(path).findall("object"):
            left, top, right, bottom = (
                float(item.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
            )
            boxes.append(Box(item.findtext("name", ""), (left, top, right, bottom)))
        return Labelled(read_image(path.parents[1] / "JPEGImages" / f"{path.stem}.jpg"), boxes)

    def part(name: str) -> list[Labelled]:
        return [read(path) for path in sorted((folder / name / "Annotations").iterdir())]

    train = part("train")
    return (train[:-TUNING_CELLS], train[-TUNING_CELLS:]) if tune else (train, part("test"))


def learn(model: Path, train: Sequence[Labelled], steps: Sequence[set[str]], work: Path, fill: bool) -> None:
    remember_features(work / "features")
    if not fill:
        remember_outlines(work / "outlines")
    learner = Learner(model, device="cpu")
    for names in steps:
        frames = []
        for pixels, boxes in train:
            marks = []
            for box in (box for box in boxes if box.name in names):
                left, top, right, bottom = np.clip(box.corners, 0, pixels.shape[1::-1] * 2).tolist()
                if left < right and top < bottom:
                    marks.append(Mark(box.name, box=(left, top, right, bottom)))
            frames.append(Frame(pixels, marks))
        learner.learn(frames, fill_boxes=fill)


def remember_outlines(folder: Path) -> None:
    outline = Outliner.outline

    def cached(outliner: Outliner, prompt: Prompt, window: Window | None = None) -> Array:
        image = outliner._image
        key = hashlib.sha256(image.tobytes()).digest() + repr((prompt, window)).encode()
        bits = remembered(folder, key, lambda: np.packbits(outline(outliner, prompt, window), axis=1))
        return np.unpackbits(bits, axis=1, count=image.shape[1]).astype(bool)

    setattr(Outliner, "outline", cached)  # noqa: B010


def predict(model: Path, images: Sequence[Labelled], work: Path) -> list[Prediction]:
    step = LoadedStep.open(ModelFolder(model), "cpu", Region())
    trunk = step.engine.trunk
    backbone, signature = trunk.backbone, trunk.probe["features"].ravel()[:32].round(2).tobytes()

    def cached(tensors: Mapping[str, Array]) -> dict[str, Array]:
        key = signature + tensors["image"].tobytes()
        return {"features": remembered(work / "served", key, lambda: backbone(tensors)["features"])}

    trunk.backbone = cached
    return [step.predict(image.pixels) for image in images]


def as_regions(prediction: Prediction) -> Prediction:
    return replace(prediction, box_votes=())


def score_objects(test: Sequence[Labelled], predictions: Sequence[Prediction]) -> dict[str, Hits]:
    scores: dict[str, Hits] = defaultdict(Hits)
    for (_, truth), prediction in zip(test, predictions, strict=True):
        found = list(map(Box.of, prediction.objects))
        for name in prediction.names[1:]:
            own = without_unscored(*([box for box in boxes if box.name == name] for boxes in (truth, found)))
            scores[name].add(*own)
            scores["all"].add(*own)
    return scores


def upright_line(x: int, image: Labelled) -> Layout:
    return Layout(lines=(Line(name="line", points=((x, 0), (x, image.pixels.shape[0]))),))


def report_lines(test: Sequence[Labelled], predictions: Sequence[Prediction], stride: int, first: int) -> None:
    print(f"{RATE / stride:.1f} frames a second, from frame {first}:")
    for x in LINES_X:
        totals: Totals = {}
        scene = Scene(upright_line(x, test[0]), totals)
        for number in range(first, len(predictions), stride):
            scene.update(predictions[number], number / RATE)
        (line,) = scene.finish().lines
        counted = line.forward["person"], line.backward["person"]
        doubted = any(measure.startswith("doubt") for *_, measure in totals)
        print(f"  x = {x}: {counted}, truly {true_crossings([boxes for _, boxes in test], x)}{', doubted' * doubted}")


def report_tracks(test: Sequence[Labelled], predictions: Sequence[Prediction], stride: int, bytetrack: bool) -> None:
    truths, predictions = [boxes for _, boxes in test], predictions[::stride]
    scene = Scene(upright_line(LINE_X, test[0]))
    tallies = [scene.update(prediction, number * stride / RATE) for number, prediction in enumerate(predictions)]
    (line,) = scene.finish().lines
    tracked = [list(map(Box.of, tally.objects)) for tally in tallies]
    print(
        f"{RATE / stride:.1f} frames a second: crossings {line.forward['person']} and {line.backward['person']},",
        "truly {} and {};".format(*true_crossings(truths, LINE_X)),
        f"IDF1 {idf1(truths[::stride], tracked):.1f}",
    )
    for threshold in (None, 0.0) if bytetrack else ():
        setting = "its own thresholds" if threshold is None else "every detection trusted"
        print(f"  ByteTrack, {setting}: IDF1 {idf1(truths[::stride], byte_track(predictions, stride, threshold)):.1f}")


def byte_track(predictions: Sequence[Prediction], stride: int, threshold: float | None) -> list[list[Box]]:
    from supervision import Detections
    from trackers import ByteTrackTracker

    thresholds = ("track_activation_threshold", "high_conf_det_threshold") if threshold is not None else ()
    tracker, tracked = ByteTrackTracker(frame_rate=RATE / stride, **dict.fromkeys(thresholds, threshold)), []
    for prediction in predictions:
        corners = np.array([Box.of(found).corners for found in prediction.objects], float).reshape(-1, 4)
        answer = tracker.update(Detections(corners, confidence=np.array([found.score for found in prediction.objects])))
        pairs = zip(answer.xyxy.tolist(), answer.tracker_id.tolist(), strict=True)
        tracked.append([Box("person", tuple(box), track) for box, track in pairs if track >= 0])
    return tracked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=["plaza", "cells"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", nargs="+", default=[])
    parser.add_argument("--images", type=int)
    for flag in ("--tune", "--fill-boxes", "--bytetrack"):
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    train, test = (read_plaza if arguments.name == "plaza" else read_cells)(arguments.folder, arguments.tune)
    train = train[: arguments.images]
    variant = [str(len(train)), *arguments.steps, *["filled"] * arguments.fill_boxes]
    model = arguments.work / "-".join([arguments.name, *variant])
    if not model.exists():
        steps = [{name} for name in arguments.steps] or [{box.name for _, boxes in train for box in boxes}]
        learn(model, train, steps, arguments.work, arguments.fill_boxes)
    predictions = predict(model, test, arguments.work)
    first = FIRST_SCORED if arguments.name == "plaza" and not arguments.tune else 0
    scored = predictions[first:]
    for way, chosen in {"Objects": scored, "Connected regions": list(map(as_regions, scored))}.items():
        for name, hits in sorted(score_objects(test[first:], chosen).items()):
            print(f"{way}, {name}: {hits}")
    for start in sorted({first, 0}, reverse=True) if arguments.name == "plaza" else ():
        print(f"From frame {start}:")
        for stride in (1, 3):
            report_tracks(test[start:], predictions[start:], stride, arguments.bytetrack)
    for stride, start in [(1, 0), (3, 0), (3, 1), (3, 2)] if arguments.name == "plaza" else ():
        report_lines(test, predictions, stride, start)


if __name__ == "__main__":
    main()
