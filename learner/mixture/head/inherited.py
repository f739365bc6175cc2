"""A head of format 1 or 2, inside a migrated model. It never changes, and the classes' regressions add to it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.head import inherited_head
from cil.export.graphs.inherited import LEAST_SCORE, MAX_EVIDENCE, MAX_RIVAL_EVIDENCE, OLD_TERMS
from cil.export.graphs.pixel_terms import BOUND, TERMS
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array
from cil.runtime.engines.backend import Stage
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.model.manifest import Settings

_SHARED = ("hidden_weight", "hidden_bias", "mean", "unit", "temperature")  # the others have a row for each class
_MAPPING = ("values", "shares")


@dataclass(frozen=True)
class Inherited:
    """Besides the old weights, `values` says whose logit each class's is, or 0, and `shares` how much of it counts."""

    arrays: Mapping[str, Array]
    _stages: dict[None, Stage] = field(default_factory=dict, compare=False)

    @property
    def shares(self) -> dict[int, float]:
        pairs = zip(*(self.arrays[name].tolist() for name in _MAPPING), strict=True)
        return {value: share for value, share in pairs if value and share}

    def serving(self, changes: Mapping[int, tuple[int, float]]) -> "Inherited":
        """For the classes in `changes` alone: each gets that mask value, and its share is multiplied by that factor."""
        values, factors = zip(*(changes.get(value, (0, 0)) for value in self.arrays["values"].tolist()), strict=True)
        mapping = {
            "values": np.array(values, np.int32),
            "shares": self.arrays["shares"] * np.array(factors, np.float32),
        }
        return replace(self, arrays={**self.arrays, **mapping})

    def only(self, values: Collection[int]) -> "Inherited":
        return self.serving({value: (value, 1) for value in values})

    def without(self, value: int) -> "Inherited":
        """That class's weights are gone."""
        kept = self.arrays["values"] != value
        return Inherited({name: array if name in _SHARED else array[kept] for name, array in self.arrays.items()})

    def joined(self, other: "Inherited") -> "Inherited | None":
        """One head that does the work of both, if they are copies of one."""
        ours, theirs = self.arrays, other.arrays
        if ours.keys() != theirs.keys() or not all(
            np.array_equal(ours[k], theirs[k]) for k in ours.keys() - {*_MAPPING}
        ):
            return None
        if ((ours["values"] != theirs["values"]) & (ours["values"] > 0) & (theirs["values"] > 0)).any():
            return None
        mapping = {"values": np.maximum(ours["values"], theirs["values"]), "shares": ours["shares"] + theirs["shares"]}
        return replace(self, arrays={**ours, **mapping})

    def in_picture(self, image: Tensor, features: Tensor, settings: Settings) -> dict[int, Tensor]:
        """By mask value, what it adds to the logits of all pixels. The graph itself computes them."""
        if not self._stages:
            graph = inherited_head(self.arrays, settings.size, Recipe.of(settings).upsampling(settings.size))
            self._stages[None] = CpuBackend().load(graph, "head")
        logits = self._stages[None]({"image": image.cpu().numpy()[None], "features": features.cpu().numpy()[None]})
        return self._by_value(torch.tensor(logits["logits"][0], device=features.device).flatten(1).T)

    def at_rows(self, rows: Tensor) -> dict[int, Tensor]:
        """The same for rows without a picture, and so without the patches and cells around them."""
        stored = {name: tensor.to(rows.device) for name, tensor in self._tensors.items()}
        features, hidden = (
            (rows[:, : len(stored["mean"])] - stored["mean"]) / stored["unit"],
            len(stored["hidden_bias"]),
        )
        units = F.gelu(F.linear(features, stored["hidden_weight"], stored["hidden_bias"]))
        logits = torch.einsum("nh,cph->npc", units, stored["class_weight"][..., :hidden]) + stored["class_bias"].T
        if "expert_weight" in stored:
            experts = F.gelu(torch.einsum("nd,ckd->nck", features, stored["expert_weight"]) + stored["expert_bias"])
            logits += torch.einsum("nck,cpk->npc", experts, stored["class_weight"][..., hidden:])
        logs = (logits.softmax(-1).mean(1) * stored["gain"] * stored["boost"].sqrt()).clamp(min=LEAST_SCORE).log()
        odds = logs[:, 1:] - logs[:, :1]
        if "pixel_weight" not in stored:
            return self._by_value(odds)
        terms = BOUND * (rows[:, -TERMS:][:, :OLD_TERMS] / BOUND).clamp(-0.99, 0.99).atanh()
        evidence = F.linear(terms, stored["pixel_weight"], stored["pixel_bias"])[:, 1:]
        full, capped = (odds + evidence.clamp(-MAX_EVIDENCE, most) for most in (MAX_EVIDENCE, MAX_RIVAL_EVIDENCE))
        return self._by_value(capped + full.amax(1, keepdim=True) - capped.amax(1, keepdim=True))

    @cached_property
    def _tensors(self) -> dict[str, Tensor]:
        return {name: torch.tensor(array.astype(np.float32)) for name, array in self.arrays.items()}

    def _by_value(self, logits: Tensor) -> dict[int, Tensor]:
        values = self.arrays["values"].tolist()
        return {value: share * logits[:, values.index(value) - 1] for value, share in self.shares.items()}
