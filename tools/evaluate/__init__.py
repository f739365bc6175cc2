"""`cil eval`. See docs/evaluate.md."""

from cil.tools.evaluate.run import Evaluation, evaluate_model

__all__ = ["Evaluation", "evaluate_model"]
