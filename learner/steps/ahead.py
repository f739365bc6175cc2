"""A step that was learned before it was asked for, and waits in memory for its commit."""

from collections.abc import Hashable
from typing import NamedTuple

from cil.learner.method import Step
from cil.learner.steps.proposal import Proposal
from cil.runtime.model.manifest import canonical_json


class StepAhead(NamedTuple):
    proposal: Proposal
    export_agreement: float


def identity(step: Step) -> Hashable:
    """All that the outcome depends on. The digest alone does not tell outlined boxes from filled ones."""
    data, model = step.data, step.previous.hash if step.previous else None
    choices = step.seed, step.epochs, tuple(step.options.items())
    return data.digest, data.pixel_counts, model, canonical_json(step.manifest), choices
