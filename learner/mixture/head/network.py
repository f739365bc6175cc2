"""The segmentation head: a hidden layer that the first step fixes, and weights of its own for each class.

A later step changes only the weights of the classes that it labels, so it cannot move the others. Its twin in the
graph is export/graphs/head.py.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.boxes import BOX_OUTPUTS
from cil.export.graphs.graph import stored_weights
from cil.export.graphs.pixel_terms import TERMS
from cil.export.graphs.upsampling import SIDE
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array
from cil.runtime.model.folder import Snapshot

NEW_CLASS_HANDICAP = 3.0
EXPERT_UNITS, EXPERT_WEIGHTS = 32, 20_480  # wide features get fewer units, which holds a class under 64 KiB
CELLS = SIDE**2


@dataclass(frozen=True)
class ClassWeights:
    """The first axis is the class. An expert is K hidden units that one class alone reads, all 0 until needed."""

    expert_weight: Tensor  # [C, K, D]
    expert_bias: Tensor  # [C, K]
    class_weight: Tensor  # [C, CELLS, hidden + K]
    class_bias: Tensor  # [C, CELLS]
    box_weight: Tensor  # [C, CELLS · BOX_OUTPUTS, hidden + K]
    box_bias: Tensor  # [C, CELLS · BOX_OUTPUTS]
    boxed: Tensor  # [C] 1 where the box weights were trained
    # The rest draws masks, and has no part in training the above.
    pixel_weight: Tensor  # [C, TERMS]
    pixel_bias: Tensor  # [C]
    even_boost: Tensor  # [C] the share of the few-image boost that applies even beside sure cells
    pooled_share: Tensor  # [C]
    gain: Tensor  # [C] scales the class's score

    @classmethod
    def blank(cls, classes: int, hidden_weight: Tensor) -> "ClassWeights":
        hidden, width = hidden_weight.shape
        units = min(EXPERT_UNITS, EXPERT_WEIGHTS // width)

        def zeros(*shape: int) -> Tensor:
            return hidden_weight.new_zeros(classes, *shape)

        return cls(
            expert_weight=zeros(units, width),
            expert_bias=zeros(units),
            class_weight=zeros(CELLS, hidden + units),
            class_bias=zeros(CELLS),
            box_weight=zeros(CELLS * BOX_OUTPUTS, hidden + units),
            box_bias=zeros(CELLS * BOX_OUTPUTS),
            boxed=zeros(),
            pixel_weight=zeros(TERMS),
            pixel_bias=zeros(),
            even_boost=zeros(),
            pooled_share=zeros(),
            gain=zeros() + 1,
        )

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getitem__(self, columns: Sequence[int]) -> "ClassWeights":
        return ClassWeights(**{name: tensor[list(columns)] for name, tensor in self.tensors.items()})

    def updated(self, columns: Sequence[int], changes: Mapping[str, Tensor]) -> "ClassWeights":
        """With other tensors for some classes, rounded as the graph stores them."""
        index = torch.tensor(columns, device=self.gain.device, dtype=torch.long)
        rounded = {name: tensor.detach().half().float() for name, tensor in changes.items()}
        return replace(self, **{name: self.tensors[name].index_copy(0, index, new) for name, new in rounded.items()})

    @cached_property
    def with_expert(self) -> Tensor:
        """The columns whose experts are in use."""
        return self.expert_weight.flatten(1).any(1).nonzero()[:, 0]


@dataclass(frozen=True)
class Head:
    values: tuple[int, ...]  # the mask value of each class; values[0] is 0
    hidden_weight: Tensor  # [hidden, D]
    hidden_bias: Tensor  # [hidden]
    classes: ClassWeights

    @classmethod
    def untrained(cls, width: int, hidden: int, generator: torch.Generator) -> "Head":
        """It knows background alone."""
        weight = _random_layer((hidden, width), generator)
        return cls((0,), weight, weight.new_zeros(hidden), ClassWeights.blank(1, weight))

    @classmethod
    def of(cls, model: Snapshot, device: torch.device) -> "Head":
        """Format 1 stored no pooled shares or even boosts, because they were the same for all classes."""
        arrays, recipe = stored_weights(model.read("head")), Recipe.of(model.manifest.settings)
        ones = np.ones(len(arrays["values"]))
        return cls.from_arrays({"pooled_share": ones * recipe.pooled_share, "even_boost": ones, **arrays}, device)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], device: torch.device) -> "Head":
        """Weights that are not stored are 0, which changes no answer. So a head of format 1 is read as it was."""
        stored = {name: torch.tensor(array.astype(np.float32), device=device) for name, array in arrays.items()}
        blank = ClassWeights.blank(len(arrays["values"]), stored["hidden_weight"])
        for name, tensor in blank.tensors.items():
            if name in stored:
                tensor[..., : stored[name].shape[-1]] = stored[name]
        return cls(tuple(arrays["values"].tolist()), stored["hidden_weight"], stored["hidden_bias"], blank)

    def to_arrays(self) -> dict[str, Array]:
        """Experts and boxes are left out while no class has any."""
        unused = ("expert",) * (not len(self.classes.with_expert)) + ("box",) * (not self.classes.boxed.any())
        tensors = {"hidden_weight": self.hidden_weight, "hidden_bias": self.hidden_bias, **self.classes.tensors}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items() if not name.startswith(unused)}
        return {"values": np.array(self.values, np.int32), **{k: v.astype(np.float16) for k, v in arrays.items()}}

    def __call__(self, features: Tensor) -> "Forward":
        return Forward(self, features)

    def in_units(self, own: Memory, other: Memory) -> "Head":
        """The same function, of features in the standard units of `other`."""
        shift, scale, classes = own.standard(other.mean), other.std / own.std, self.classes
        experts = replace(
            classes,
            expert_weight=classes.expert_weight * scale,
            expert_bias=classes.expert_bias + classes.expert_weight @ shift,
        )
        return Head(self.values, self.hidden_weight * scale, self.hidden_bias + self.hidden_weight @ shift, experts)

    def with_values(self, values: Sequence[int]) -> "Head":
        """The head for exactly these classes. One that it does not know starts as a less likely background."""
        classes = self.classes[[self.values.index(value) if value in self.values else 0 for value in values]]
        handicap = classes.gain.new_tensor([NEW_CLASS_HANDICAP * (value not in self.values) for value in values])
        classes = replace(classes, class_bias=classes.class_bias - handicap[:, None])
        return replace(self, values=tuple(values), classes=classes)

    def with_experts(self, columns: Sequence[int], generator: torch.Generator) -> "Head":
        """These classes get an expert if they have none. Nothing reads it yet, so no answer changes."""
        in_use = self.classes.with_expert.tolist()
        idle = [column for column in columns if column not in in_use]
        weight = _random_layer((len(idle), *self.classes.expert_weight.shape[1:]), generator)
        return self.updated(idle, {"expert_weight": weight})

    def updated(self, columns: Sequence[int], changes: Mapping[str, Tensor]) -> "Head":
        return replace(self, classes=self.classes.updated(columns, changes))


class Forward:
    """A head's outputs for features [n, D] in standard units, in any float type. Each is computed on demand."""

    def __init__(self, head: Head, features: Tensor, hidden: Tensor | None = None) -> None:
        self.head, self.features, self._hidden = head, features, hidden

    @cached_property
    def hidden(self) -> Tensor:
        """[n, hidden]"""
        return self._layer(self.head.hidden_weight, self.head.hidden_bias) if self._hidden is None else self._hidden

    @cached_property
    def logits(self) -> Tensor:
        """[n, CELLS, C] fp32"""
        return self._read_out(self.head.classes.class_weight, self.head.classes.class_bias).transpose(1, 2)

    @cached_property
    def boxes(self) -> Tensor:
        """[n, CELLS, C, BOX_OUTPUTS] fp32"""
        outputs = self._read_out(self.head.classes.box_weight, self.head.classes.box_bias)
        return outputs.unflatten(2, (CELLS, BOX_OUTPUTS)).transpose(1, 2)

    def probs(self, values: Sequence[int]) -> Tensor:
        """[n, CELLS, len(values)] A class that is not among `values` counts as the first of them, background."""
        place = {value: column for column, value in enumerate(values)}
        columns = torch.tensor([place.get(value, 0) for value in self.head.values], device=self.features.device)
        return self.logits.softmax(-1) @ F.one_hot(columns, len(values)).float()

    @cached_property
    def _experts(self) -> Tensor:
        """[n, classes with an expert, K]"""
        classes = self.head.classes
        weight, bias = classes.expert_weight[classes.with_expert], classes.expert_bias[classes.with_expert]
        return self._layer(weight.flatten(0, 1), bias.flatten()).unflatten(1, bias.shape)

    def _layer(self, weight: Tensor, bias: Tensor) -> Tensor:
        return F.gelu(F.linear(self.features, weight.to(self.features.dtype), bias.to(self.features.dtype)))

    def _read_out(self, weight: Tensor, bias: Tensor) -> Tensor:
        """[n, C, outputs]"""
        weight, width = weight.to(self.features.dtype), self.hidden.shape[1]
        outputs = F.linear(self.hidden, weight[..., :width].flatten(0, 1)).unflatten(1, bias.shape).float() + bias
        if not len(columns := self.head.classes.with_expert):
            return outputs
        return outputs.index_add(
            1, columns, torch.einsum("nek,eok->neo", self._experts, weight[columns, :, width:]).float()
        )


def _random_layer(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device) * (3 * shape[-1]) ** -0.5
