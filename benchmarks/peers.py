"""Classification on CIFAR-100 50-5, against FeCAM and streaming LDA from avalanche-lib, on the same features.

It needs `pip install avalanche-lib`. Times leave out the backbone, which is the same for all. cil's include reading its
store and writing the next one. Bytes are those of the arrays that the next step needs.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from avalanche.models import FeCAMClassifier
from avalanche.models.fecam import compute_covariance, compute_means
from avalanche.training.supervised import StreamingLDA
from torch import Tensor
from trial import command_line, print_row

from cil.learner.data.dataset import Dataset
from cil.learner.device import choose_device
from cil.learner.method import Request
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.discriminant import Discriminant
from cil.learner.mixture.classifier.step import class_statistics
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.outcome import stored_tensors
from cil.learner.mixture.recipe import configure
from cil.runtime.model.manifest import Settings
from cil.runtime.vision.images import resize_image

Steps = Sequence[tuple[Tensor, Tensor]]  # features [n, D], and classes [n] counted from 0
CPU = torch.device("cpu")
REPEATS = 3


@dataclass(frozen=True)
class Learned:
    answer: Callable[[Tensor], Tensor]
    size: int


def ours(steps: Steps, settings: Settings) -> Learned:
    width = steps[0][0].shape[1]
    memory = Memory.empty(torch.zeros(width), torch.ones(width))
    for features, labels in steps:
        values, places = labels.unique(return_inverse=True)
        statistics = class_statistics(zip(features, places.tolist(), strict=True), (values + 1).tolist(), width)
        tensors = stored_tensors(memory.joined(*statistics), settings, None)
        memory = Memory.from_tensors(tensors, CPU)
        classifier = Discriminant.of(memory, settings)
    return Learned(lambda x: classifier(x) - 1, sum(tensor.nbytes for tensor in tensors.values()))


def fecam(steps: Steps) -> Learned:
    """Without Tukey's transform, which needs features that are never negative."""
    model = FeCAMClassifier(tukey=False)
    for features, labels in steps:
        model.update_class_means_dict(compute_means(features, labels))
        model.update_class_cov_dict(model.apply_cov_transforms(compute_covariance(features, labels)))
    kept = [*model.class_means_dict.values(), *model.class_cov_dict.values()]
    return Learned(lambda x: model.eval()(x).argmax(1), sum(tensor.nbytes for tensor in kept))


def streaming_lda(steps: Steps) -> Learned:
    classes = sum(len(labels.unique()) for _, labels in steps)
    model = StreamingLDA(
        slda_model=torch.nn.Linear(1, 1), criterion=None, input_size=steps[0][0].shape[1], num_classes=classes
    )
    for features, labels in steps:
        for feature, label in zip(features, labels, strict=True):
            model.fit(feature[None], label[None])
    return Learned(lambda x: model.predict(x).argmax(1), model.muK.nbytes + model.cK.nbytes + model.Sigma.nbytes)


def features_of(data: Dataset, settings: Settings, names: list[str]) -> tuple[Tensor, Tensor]:
    images = ((resize_image(s.load()[0], settings.size), names.index(data.names[s.labels[0]])) for s in data.samples)
    features, labels = zip(*Backbone(settings, None, choose_device("cpu")).features(images), strict=True)
    return torch.stack(features), torch.tensor(labels)


def main() -> None:
    trial = command_line(__doc__).trial("cifar100")
    schedule, names = trial.schedule("50-5"), trial.names
    folders = [schedule.training(step) for step in range(len(schedule.ends))]
    settings = configure(Request(), folders[0])
    steps, (test, truth) = (
        [features_of(data, settings, names) for data in folders],
        features_of(trial.truth, settings, names),
    )
    methods: dict[str, Callable[[Steps], Learned]] = {
        "cil": lambda steps: ours(steps, settings),
        "FeCAM": fecam,
        "Streaming LDA": streaming_lda,
    }
    print_row("Method", "Accuracy", "ms to learn all steps", "ms to answer all images", "Bytes")
    for name, method in methods.items():
        times = []
        for _ in range(REPEATS):
            start, learned, middle = time.perf_counter(), method(steps), time.perf_counter()
            answers = learned.answer(test)
            times.append((1000 * (middle - start), 1000 * (time.perf_counter() - middle)))
        print_row(name, 100 * float((answers == truth).float().mean()), *min(times), f"{learned.size:,}")


if __name__ == "__main__":
    main()
