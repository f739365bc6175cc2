"""The prototypes as a step stores them."""

from cil.learner.mixture.memory.clustering import merge_prototypes
from cil.learner.mixture.memory.statistics import Memory, tensor_bytes
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array
from cil.runtime.model.manifest import Settings

AXES_A_CLASS, SMALL_MODEL = 4, 20  # few classes need few axes


def stored_tensors(memory: Memory, settings: Settings, budget: int | None) -> dict[str, Array]:
    """Under a budget, prototypes and covariance axes give way in the same proportion, down to one prototype a class."""
    recipe, width = Recipe.of(settings), len(memory.mean)
    memory = merge_prototypes(memory, recipe.prototypes, recipe.background_prototypes)
    kept, fewest = len(memory.prototypes), len(memory.prototypes.value.unique())
    rank = full_rank = min(recipe.rank, width, AXES_A_CLASS * max(fewest, SMALL_MODEL))
    if budget is not None and tensor_bytes(kept, rank, width) > budget:
        while tensor_bytes(kept, rank, width) > budget and (kept > fewest or rank):
            if kept > fewest and kept * full_rank >= rank * len(memory.prototypes):
                kept -= 1
            else:
                rank -= 1
        memory = merge_prototypes(memory, recipe.prototypes, recipe.background_prototypes, kept)
    return memory.to_tensors(rank)
