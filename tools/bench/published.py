"""Published results, and whether a run is the same experiment. docs/development/bench.md gives their sources."""

from collections.abc import Mapping

from cil.runtime.model.manifest import Settings
from cil.tools.bench.contenders import Contender
from cil.tools.bench.protocol import ClassSchedule, Protocol

Figures = Mapping[str, float]

PUBLISHED: dict[tuple[str, str, Protocol], Figures] = {
    ("star", "voc", Protocol(19, 1)): {"old": 78.0, "new": 47.1, "all": 76.5},
    ("star", "voc", Protocol(15, 5)): {"old": 79.5, "new": 58.9, "all": 74.6},
    ("star", "voc", Protocol(15, 1)): {"old": 79.5, "new": 50.6, "all": 72.6},
    ("star", "voc", Protocol(10, 1)): {"all": 64.7},
    ("star", "voc", Protocol(5, 3)): {"old": 71.9, "new": 61.5, "all": 64.4},
    ("star", "voc", Protocol(19, 1, disjoint=True)): {"old": 77.9, "new": 43.4, "all": 76.2},
    ("star", "voc", Protocol(15, 5, disjoint=True)): {"old": 78.4, "new": 57.4, "all": 73.4},
    ("star", "voc", Protocol(15, 1, disjoint=True)): {"old": 78.1, "new": 46.6, "all": 70.6},
    ("star-m", "voc", Protocol(19, 1)): {"all": 76.8},
    ("star-m", "voc", Protocol(15, 5)): {"all": 75.4},
    ("star-m", "voc", Protocol(15, 1)): {"all": 73.8},
    ("star-m", "voc", Protocol(10, 1)): {"all": 66.5},
    ("star-m", "voc", Protocol(5, 3)): {"all": 65.5},
    ("star-m", "voc", Protocol(19, 1, disjoint=True)): {"old": 77.8, "new": 53.7, "all": 76.7},
    ("star-m", "voc", Protocol(15, 5, disjoint=True)): {"old": 78.4, "new": 58.6, "all": 73.7},
    ("star-m", "voc", Protocol(15, 1, disjoint=True)): {"old": 77.8, "new": 49.0, "all": 71.0},
    ("star", "ade20k", Protocol(100, 50)): {"old": 42.4, "new": 24.2, "all": 36.4},
    ("star", "ade20k", Protocol(100, 10)): {"old": 42.0, "new": 20.6, "all": 34.9},
    ("star", "ade20k", Protocol(50, 50)): {"old": 48.7, "new": 27.2, "all": 34.4},
    ("praka", "cifar100", Protocol(50, 10)): {"average": 70.02, "all": 61.55},
    ("praka", "cifar100", Protocol(50, 5)): {"average": 68.86, "all": 60.41},
    ("praka", "cifar100", Protocol(40, 3)): {"average": 65.86, "all": 56.20},
    ("praka", "cifar100", Protocol(20, 20)): {"all": 51.73},
    ("praka", "cifar100", Protocol(10, 10)): {"all": 39.45},
    ("praka", "cifar100", Protocol(5, 5)): {"all": 33.51},
    ("praka", "tinyimagenet", Protocol(100, 20)): {"average": 53.32, "all": 46.36},
    ("praka", "tinyimagenet", Protocol(100, 10)): {"average": 52.61, "all": 45.16},
    ("praka", "tinyimagenet", Protocol(100, 5)): {"average": 49.83, "all": 40.58},
}
# Classes, training images, test images, backbone and side.
_EXPERIMENTS = {
    "voc": (20, 10_582, 1_449, "resnet101", 512),
    "ade20k": (150, 20_210, 2_000, "resnet101", 512),
    "cifar100": (100, 50_000, 10_000, "resnet18", 32),
    "tinyimagenet": (200, 100_000, 10_000, "resnet18", 64),
}


def published_for(contender: Contender, settings: Settings, schedule: ClassSchedule) -> Figures | None:
    """None unless data, protocol, class order, network, size and schedule are all those of the publication."""
    splits, (width, height) = schedule.splits, settings.size
    experiment = (splits.classes, len(splits.train.samples), len(splits.test), settings.backbone, width)
    same = (
        contender.as_published
        and not splits.class_order
        and experiment == _EXPERIMENTS.get(splits.name)
        and (height, settings.preset, schedule.order_seed) == (width, splits.preset, splits.order_seed)
    )
    return PUBLISHED.get((contender.name, splits.name, schedule.protocol)) if same else None
