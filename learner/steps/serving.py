"""Running a draft and the step before it, through the graphs that a server would run."""

from collections.abc import Mapping
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from cil.learner.resident import picture_key
from cil.learner.steps.draft import Draft
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.arrays import Array
from cil.runtime.engines.backend import Part, Stage
from cil.runtime.engines.choice import next_engine, open_engine
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.engine import Engine

KnownFeatures = Mapping[bytes, Array]  # by `picture_key`


class _RecallingBackend(CpuBackend):
    """It loads the backbone only if it meets a picture whose features it was not given."""

    def __init__(self, features: KnownFeatures, *, int8: bool) -> None:
        super().__init__(int8=int8)
        self._features = features

    def load(self, graph: bytes, part: Part) -> Stage:
        if part != "backbone":
            return super().load(graph, part)
        backbone = cache(partial(super().load, graph, part))

        def run(tensors: Mapping[str, Any]) -> dict[str, Any]:
            known = self._features.get(picture_key(tensors["image"][0]))
            return backbone()(tensors) if known is None else {"features": known[None].astype(np.float32)}

        return run


class Serving:
    """Each model is loaded when it is first asked for. The two of a pair share an engine, so only the step differs."""

    def __init__(self, draft: Draft, features: KnownFeatures | None = None) -> None:
        self.draft, self.features = draft, features or {}

    @cached_property
    def proposed(self) -> LoadedStep:
        """On the engine that `cil.Predictor` would choose."""
        return LoadedStep(open_engine(self.draft.snapshot, "auto"), Region())

    @cached_property
    def previous(self) -> LoadedStep | None:
        before = self.draft.previous
        return LoadedStep(next_engine(self.proposed.engine, before), Region()) if before else None

    @cached_property
    def quick_proposed(self) -> LoadedStep:
        """The head alone, for the pictures whose features the step made."""
        backend = _RecallingBackend(self.features, int8=self.draft.manifest.settings.int8)
        return LoadedStep(Engine(backend, self.draft.snapshot), Region())

    @cached_property
    def quick_previous(self) -> LoadedStep | None:
        before, engine = self.draft.previous, self.quick_proposed.engine
        return LoadedStep(Engine(engine.backend, before, engine), Region()) if before else None
