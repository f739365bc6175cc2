"""Carrying a head of format 1 or 2, which had a hidden layer, into one regression a class. It needs no image.

The old head answers patches that are drawn around the prototypes, and the new one is fitted to those answers.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.pixel_terms import TERMS
from cil.learner.mixture.head.boxes import BoxNetwork
from cil.learner.mixture.head.head import Head, with_one
from cil.learner.mixture.head.pixel_terms import bounded
from cil.learner.mixture.memory.replay import replay
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.segmenter.knowledge import Knowledge, Lesson
from cil.learner.mixture.segmenter.units import row_units
from cil.learner.mixture.tuning import Tuning
from cil.runtime.arrays import Array

_ROWS, _ROWS_A_CLASS, _MOST_ROWS = 10_000, 1_500, 100_000
_NOISE, _TERM_SPREAD = 0.6, 0.7
_ROW_WEIGHT = 3.0
_MAX_EVIDENCE, _MAX_RIVAL_EVIDENCE = 5.0, 1.0  # the old head's limits on what pixel terms add
_BOX_UNITS, _BOX_RIDGE = 1152, 0.01  # in all, which holds four classes' boxes exactly


class OldHead:
    """A weight that a format did not store is 0, or 1 where it is a factor."""

    def __init__(self, arrays: Mapping[str, Array], recipe: Recipe, device: torch.device) -> None:
        self.values, ones = tuple(arrays["values"].tolist()), np.ones(len(arrays["values"]))
        absent = {"pooled_share": ones * recipe.pooled_share, "pixel_weight": np.zeros((len(ones), 1))}
        absent |= dict.fromkeys(("gain", "boost", "even_boost"), ones) | dict.fromkeys(
            ("boxed", "pixel_bias"), 0 * ones
        )
        self.stored = {
            name: torch.tensor(array.astype(np.float32), device=device) for name, array in {**absent, **arrays}.items()
        }
        self.term_weights = F.pad(self.stored["pixel_weight"], (0, TERMS - self.stored["pixel_weight"].shape[1]))

    def network(self, column: int, output: str) -> BoxNetwork:
        """The units that a class reads, with its `output` layer: class or box."""
        weight, bias = self.stored["hidden_weight"], self.stored["hidden_bias"]
        if "expert_weight" in self.stored:
            weight = torch.cat([weight, self.stored["expert_weight"][column]])
            bias = torch.cat([bias, self.stored["expert_bias"][column]])
        read_out = self.stored[f"{output}_weight"][column, :, : len(bias)]
        return BoxNetwork(weight, bias, read_out, self.stored[f"{output}_bias"][column])

    def scores(self, features: Tensor) -> Tensor:
        """[n, 1 + classes] of patches, before their pixels have a say."""
        stored, hidden = self.stored, len(self.stored["hidden_bias"])
        units = F.gelu(F.linear(features, stored["hidden_weight"], stored["hidden_bias"]))
        logits = torch.einsum("nh,cph->npc", units, stored["class_weight"][..., :hidden]) + stored["class_bias"].T
        if "expert_weight" in stored:
            experts = F.gelu(torch.einsum("nd,ckd->nck", features, stored["expert_weight"]) + stored["expert_bias"])
            logits += torch.einsum("nck,cpk->npc", experts, stored["class_weight"][..., hidden:])
        # The boost applied in full only away from sure cells.
        boost = torch.maximum(stored["boost"].sqrt(), stored["boost"] * stored["even_boost"])
        return logits.softmax(-1).mean(1) * stored["gain"] * boost

    def probs(self, scores: Tensor, terms: Tensor) -> Tensor:
        """[n, classes]"""
        evidence = (terms @ self.term_weights.T + self.stored["pixel_bias"]).clamp(-_MAX_EVIDENCE, _MAX_EVIDENCE)[:, 1:]
        odds = (scores[:, 1:] * evidence.exp()).sum(1, keepdim=True)
        shares = F.normalize(scores[:, 1:] * evidence.clamp(max=_MAX_RIVAL_EVIDENCE).exp(), p=1)
        return shares * odds / (odds + scores[:, :1])


def migrated(
    arrays: Mapping[str, Array], memory: Memory, recipe: Recipe, tuning: Tuning, generator: torch.Generator
) -> Knowledge:
    old, last = OldHead(arrays, recipe, generator.device), recipe.channels[-1]
    wide, values = _as_rows(memory, old, recipe, tuning), old.values[1:]
    known = Knowledge(Head.empty(len(wide.mean), generator.device), wide, {})
    head = known.taught(values, [_lesson(old, memory, wide, generator)], tuning, generator).head
    # A class that took a share of its score from like patches still does.
    weights, width = head.only(values).weights.clone(), len(memory.mean)
    shares = old.stored["pooled_share"][[old.values.index(value) for value in head.values], None]
    weights[:, width : width + last] = shares * weights[:, width - last : width]
    weights[:, width - last : width] *= 1 - shares
    boxed = [value for value, is_boxed in zip(old.values, old.stored["boxed"].tolist(), strict=True) if is_boxed]
    units = max(tuning.box_units, _BOX_UNITS // max(1, len(boxed)))
    boxes = {value: _boxes(old, value, memory, units, generator).of_raw(memory.mean, memory.std) for value in boxed}
    return Knowledge(Head(head.values, weights, boxes), wide, {})


def _as_rows(memory: Memory, old: OldHead, recipe: Recipe, tuning: Tuning) -> Memory:
    """A prototype's pooled features are its own, and its pixels are of the kind that its class preferred."""
    width, last = len(memory.mean), recipe.channels[-1]
    units = row_units(memory.mean, memory.std, recipe, tuning)
    sources = torch.cat([torch.arange(width), torch.arange(width - last, width)]).to(memory.mean.device)
    ratio, term_unit = memory.std[sources] / units.std[:-TERMS], units.std[-TERMS:]
    preferred = F.normalize(old.term_weights)[[old.values.index(value) for value in memory.prototypes.value.tolist()]]
    means = torch.cat([memory.prototypes.means[:, sources] * ratio, preferred / term_unit], 1)
    covariance = memory.covariance[sources][:, sources] * ratio.outer(ratio)
    covariance = torch.block_diag(covariance, (_TERM_SPREAD / 2 / term_unit).square().diag())
    return replace(units, prototypes=replace(memory.prototypes, means=means), covariance=covariance)


def _lesson(old: OldHead, memory: Memory, wide: Memory, generator: torch.Generator) -> Lesson:
    """A pixel lies between two patches. The old head mixed their scores there, and the new one mixes their features."""
    device, width = generator.device, len(memory.mean)
    drawn = replay(memory, min(_ROWS + _ROWS_A_CLASS * len(old.values), _MOST_ROWS), _NOISE, generator)
    count, scores = len(drawn.rows), old.scores(drawn.rows)
    other = torch.randperm(count, generator=generator, device=device)
    mix = torch.rand(count, 1, generator=generator, device=device).square() / 2
    terms = wide.prototypes.means[drawn.prototype, -TERMS:] * wide.std[-TERMS:]
    terms = terms + _TERM_SPREAD * torch.randn(count, TERMS, generator=generator, device=device)
    features = drawn.rows.lerp(drawn.rows[other], mix) * memory.std / wide.std[:width]
    rows = torch.cat([F.pad(features, (0, len(wide.mean) - width - TERMS)), bounded(terms) / wide.std[-TERMS:]], 1)
    targets = old.probs(scores.lerp(scores[other], mix), terms)
    return Lesson(with_one(rows), targets, torch.full_like(drawn.count, _ROW_WEIGHT))


def _boxes(old: OldHead, value: int, memory: Memory, most: int, generator: torch.Generator) -> BoxNetwork:
    """The old network, or the units on which it leans most, with a read-out by least squares."""
    network = old.network(old.values.index(value), "box")
    if len(network.unit_bias) <= most or value not in memory.prototypes.value:
        return network
    own = replace(memory, prototypes=memory.prototypes[memory.prototypes.value == value])
    features = replay(own, _ROWS, 1.0, generator).rows
    units, wanted = network.units(features), network.outputs(features).flatten(1)
    kept = (units.std(0) * network.weight.norm(dim=0)).topk(most).indices
    centred = (units[:, kept] - units[:, kept].mean(0)).cpu()
    scatter = centred.T @ centred + _BOX_RIDGE * len(centred) * torch.eye(most)
    weight = torch.linalg.solve(scatter, centred.T @ wanted.cpu()).T.to(units.device)
    bias = wanted.mean(0) - weight @ units[:, kept].mean(0)
    return BoxNetwork(network.unit_weight[kept], network.unit_bias[kept], weight, bias)
