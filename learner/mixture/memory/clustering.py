"""Finding prototypes (k-means) and merging them (Ward's criterion)."""

from dataclasses import replace

import torch
from torch import Tensor

from cil.learner.mixture.memory.statistics import Memory, Prototypes

ROUNDS = 8
LEAST_PATCHES = 8


def nearest(points: Tensor, means: Tensor) -> Tensor:
    return torch.addmm(means.square().sum(1) / -2, points, means.T).argmax(1)


def weighted_means(points: Tensor, weights: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """The mean [G, D] and the weight [G] of groups numbered from 0, none of them empty."""
    # A product, because index_add on a GPU sums in a different order each time.
    members = (groups == torch.arange(int(groups.max()) + 1, device=groups.device)[:, None]) * weights  # [G, n]
    totals = members.sum(1)
    return members @ points / totals[:, None], totals


def summarise(
    points: Tensor,
    weights: Tensor,
    images: Tensor,
    value: int,
    most: int,
    min_images: int,
    generator: torch.Generator,
    patches: Tensor | None = None,
) -> tuple[Prototypes, Tensor]:
    """At most `most` prototypes, each from `min_images` images if the points allow, and the points' offsets from them.

    `images` [n] tells which points share an image. With `patches` [n], each also mixes LEAST_PATCHES of those.
    """
    # The largest of weight / Exp(1) are a weighted draw without repeats.
    keys = weights / torch.empty_like(weights).exponential_(generator=generator)
    means = points[keys.topk(min(most, len(points))).indices]
    rounds = 0
    while True:
        groups = nearest(points, means).unique(return_inverse=True)[1]
        means, counts = weighted_means(points, weights, groups)
        if (rounds := rounds + 1) < ROUNDS:
            continue
        behind = _distinct(images, groups)
        support = behind / min_images
        if patches is not None:
            support = support.minimum(_distinct(patches, groups) / LEAST_PATCHES)
        if support.min() >= 1 or len(means) == 1:
            return Prototypes(torch.full_like(behind, value), means, counts, behind), points - means[groups]
        means = means[support.argsort(stable=True)[max(1, int((support < 1).sum()) // 2) :]]


def _distinct(sources: Tensor, groups: Tensor) -> Tensor:
    """[G] How many different sources each group has."""
    count = int(groups.max()) + 1
    return (sources * count + groups).unique().remainder(count).bincount()


def merge_prototypes(memory: Memory, each: int, background: int, total: int | None = None) -> Memory:
    """Merge prototypes of one class, cheapest first, down to `each` a class and `total` in all, or one a class.

    The spread between two merged prototypes goes into the shared covariance.
    """
    groups = {
        int(value): memory.prototypes[memory.prototypes.value == value] for value in memory.prototypes.value.unique()
    }
    covariance, weight = memory.covariance.clone(), float(memory.prototypes.count.sum())

    def merge_in(value: int) -> None:
        prototypes = groups[value]
        pair = _cheapest_pair(prototypes)[1]
        two, others = prototypes[pair], torch.ones_like(prototypes.value, dtype=torch.bool).index_fill(0, pair, False)
        count, gap = two.count.sum(0, keepdim=True), two.means[0] - two.means[1]
        covariance.addr_(gap, gap, alpha=float(two.count.prod() / count) / weight)
        # The same image may stand behind both, so only the larger number is certain.
        one = Prototypes(two.value[:1], (two.count @ two.means / count)[None], count, two.images.amax(0, keepdim=True))
        groups[value] = Prototypes.join(prototypes[others], one)

    for value in groups:
        while len(groups[value]) > (each if value else background):
            merge_in(value)
    surplus = 0 if total is None else sum(map(len, groups.values())) - total
    costs = {
        value: _cheapest_pair(prototypes)[0]
        for value, prototypes in groups.items()
        if surplus > 0 and len(prototypes) > 1
    }
    while surplus > 0 and costs:
        value = min(costs, key=costs.__getitem__)
        merge_in(value)
        surplus -= 1
        del costs[value]
        if len(groups[value]) > 1:
            costs[value] = _cheapest_pair(groups[value])[0]
    return replace(
        memory,
        prototypes=Prototypes.join(memory.prototypes[memory.prototypes.value < 0], *groups.values()),
        covariance=covariance,
    )


def _cheapest_pair(prototypes: Prototypes) -> tuple[float, Tensor]:
    """Ward's cost over the root of the class's size, so that large classes do not take all the prototypes."""
    count = prototypes.count
    cost = torch.cdist(prototypes.means, prototypes.means).square() * count.outer(count) / (count + count[:, None])
    lowest, place = cost.fill_diagonal_(torch.inf).flatten().min(0)
    return float(lowest / count.sum().sqrt()), torch.stack([place // len(prototypes), place % len(prototypes)])
