"""Training some of a head's classes against soft targets, while the others stay as they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cil.learner.mixture.head.boxes import BoxTargets, box_loss
from cil.learner.mixture.head.network import Forward, Head
from cil.learner.mixture.segmenter.adam import cross_entropy, minimise


@dataclass(frozen=True)
class Batch:
    start: Forward  # the features, with the outputs of the head that training started from
    targets: Tensor  # [n, cells, C]. A target's sum over C is its weight
    boxes: BoxTargets | None = None  # of the trained classes
    # The weight [n, cells] of unmarked pixels, and the classes [n, C] that they are known not to be.
    unmarked: tuple[Tensor, Tensor] | None = None
    evidence: Tensor | float = 0  # [n, 1, C] log-odds that drawing the mask will add to the head's


@dataclass(frozen=True)
class Schedule:
    updates: int
    rate: float
    tick: Callable[[], None]


def fit_all(start: Head, draw: Callable[[], Batch], schedule: Schedule) -> Head:
    """The hidden layer too, which every class reads."""
    columns = range(len(start.values))
    own, weights = _trainable(start, columns)
    head = replace(own, hidden_weight=start.hidden_weight.clone(), hidden_bias=start.hidden_bias.clone())

    def loss() -> Tensor:
        batch = _next(draw, schedule)
        outputs = head(batch.start.features)
        return _loss(outputs.logits, outputs, batch)

    minimise(loss, [head.hidden_weight, head.hidden_bias, *weights.values()], schedule.updates, schedule.rate)
    trained = start.updated(columns, weights)
    return replace(
        trained, hidden_weight=head.hidden_weight.half().float(), hidden_bias=head.hidden_bias.half().float()
    )


def fit_classes(start: Head, columns: Sequence[int], draw: Callable[[], Batch], schedule: Schedule) -> Head:
    """Only the weights of the classes in `columns`, which must have experts."""
    own, weights = _trainable(start, columns)
    index = torch.tensor(columns, device=start.hidden_bias.device)

    def loss() -> Tensor:
        batch = _next(draw, schedule)
        outputs = Forward(own, batch.start.features, batch.start.hidden)
        return _loss(batch.start.logits.index_copy(2, index, outputs.logits), outputs, batch)

    minimise(loss, list(weights.values()), schedule.updates, schedule.rate)
    return start.updated(columns, weights)


def _trainable(start: Head, columns: Sequence[int]) -> tuple[Head, dict[str, Tensor]]:
    """A head of copies of these classes, and those of its tensors that the loss reaches."""
    classes = start.classes[columns]
    layers = ("class",) + ("expert",) * bool(len(classes.with_expert)) + ("box",) * bool(classes.boxed.any())
    weights = {name: classes.tensors[name] for layer in layers for name in (f"{layer}_weight", f"{layer}_bias")}
    return replace(start, values=tuple(start.values[column] for column in columns), classes=classes), weights


def _next(draw: Callable[[], Batch], schedule: Schedule) -> Batch:
    schedule.tick()
    with torch.no_grad():
        return draw()


def _loss(logits: Tensor, outputs: Forward, batch: Batch) -> Tensor:
    logits, targets = logits + batch.evidence, batch.targets
    if batch.unmarked:
        # The head's own answer among the classes that remain, so that nothing but the others is taught.
        weight, ruled_out = batch.unmarked
        targets = targets + weight[..., None] * logits.detach().masked_fill(ruled_out[:, None], -torch.inf).softmax(-1)
    loss = cross_entropy(logits, targets)
    return loss + box_loss(outputs.boxes, batch.boxes) if batch.boxes else loss
