"""Carrying a segmenter of format 1 or 2 into today's design, with its answers. It needs no image.

Its head had a hidden layer, which no regression can match. So that stays as it is, and each class's regression starts
at 0 and adds to it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.inherited import OLD_TERMS
from cil.export.graphs.pixel_terms import TERMS
from cil.learner.mixture.head.boxes import BoxNetwork
from cil.learner.mixture.head.head import Head
from cil.learner.mixture.head.inherited import Inherited
from cil.learner.mixture.memory.replay import replay
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.segmenter.knowledge import Knowledge
from cil.learner.mixture.segmenter.units import row_units
from cil.learner.mixture.tuning import Tuning
from cil.runtime.arrays import Array

_TERM_SPREAD = 0.5  # around a prototype, which the old formats did not record
_BOX_UNITS = 1152  # in all, which holds four classes' boxes exactly
_BOX_SAMPLES, _BOX_RIDGE = 10_000, 0.01


def migrated(
    arrays: Mapping[str, Array], memory: Memory, recipe: Recipe, tuning: Tuning, generator: torch.Generator
) -> Knowledge:
    values = arrays["values"].tolist()
    ones = np.ones(len(values), np.float32)
    kept = {name: array for name, array in arrays.items() if not name.startswith(("box", "sensitivity"))}
    kept = {"pooled_share": ones * recipe.pooled_share, "boost": ones, "even_boost": ones, "gain": ones} | kept
    kept |= {"mean": memory.mean.cpu().numpy(), "unit": memory.std.cpu().numpy(), "shares": ones}
    inherited = Inherited(kept | {"temperature": np.array([recipe.pooling_temperature], np.float32)})

    stored = {name: memory.mean.new_tensor(array.astype(np.float32)) for name, array in arrays.items()}
    boxed = [value for value, flag in zip(values, arrays.get("boxed", 0 * ones), strict=True) if flag]
    units = max(tuning.box_units, _BOX_UNITS // max(1, len(boxed)))
    boxes = {value: _boxes(stored, values.index(value), value, memory, units, generator) for value in boxed}

    wide = _as_rows(
        memory, stored.get("pixel_weight", memory.mean.new_zeros(len(values), OLD_TERMS)), values, recipe, tuning
    )
    weights = wide.mean.new_zeros(len(values) - 1, len(wide.mean) + 1)
    return Knowledge(Head(tuple(sorted(values[1:])), weights, boxes, (inherited,)), wide, {})


def _as_rows(memory: Memory, term_weights: Tensor, values: list[int], recipe: Recipe, tuning: Tuning) -> Memory:
    """A prototype's pooled features are its own, and its pixels are of the kind that its class preferred."""
    width, last = len(memory.mean), recipe.channels[-1]
    units = row_units(memory.mean, memory.std, recipe, tuning)
    sources = torch.cat([torch.arange(width), torch.arange(width - last, width)]).to(memory.mean.device)
    ratio, term_unit = memory.std[sources] / units.std[:-TERMS], units.std[-TERMS:]
    preferred = F.pad(F.normalize(term_weights), (0, TERMS - OLD_TERMS))
    preferred = preferred[[values.index(value) for value in memory.prototypes.value.tolist()]]
    means = torch.cat([memory.prototypes.means[:, sources] * ratio, preferred / term_unit], 1)
    covariance = memory.covariance[sources][:, sources] * ratio.outer(ratio)
    covariance = torch.block_diag(covariance, (_TERM_SPREAD / term_unit).square().diag())
    return replace(units, prototypes=replace(memory.prototypes, means=means), covariance=covariance)


def _boxes(
    stored: Mapping[str, Tensor], column: int, value: int, memory: Memory, most: int, generator: torch.Generator
) -> BoxNetwork:
    """The units that the class read, or those on which it leaned most, with a read-out by least squares."""
    weight, bias = stored["hidden_weight"], stored["hidden_bias"]
    if "expert_weight" in stored:
        weight, bias = (
            torch.cat([weight, stored["expert_weight"][column]]),
            torch.cat([bias, stored["expert_bias"][column]]),
        )
    network = BoxNetwork(weight, bias, stored["box_weight"][column, :, : len(bias)], stored["box_bias"][column])
    if len(bias) > most and value in memory.prototypes.value:
        own = replace(memory, prototypes=memory.prototypes[memory.prototypes.value == value])
        features = replay(own, _BOX_SAMPLES, 1.0, generator).rows
        units, wanted = network.units(features), network.outputs(features).flatten(1)
        kept = (units.std(0) * network.weight.norm(dim=0)).topk(most).indices
        centred = (units[:, kept] - units[:, kept].mean(0)).cpu()
        scatter = centred.T @ centred + _BOX_RIDGE * len(centred) * torch.eye(most)
        read_out = torch.linalg.solve(scatter, centred.T @ wanted.cpu()).T.to(units.device)
        network = BoxNetwork(weight[kept], bias[kept], read_out, wanted.mean(0) - read_out @ units[:, kept].mean(0))
    return network.of_raw(memory.mean, memory.std)
