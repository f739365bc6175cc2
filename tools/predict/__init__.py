"""`cil predict`: from an image, a video or a folder of them to an output folder."""

from cil.tools.predict.run import Summary, predict_into

__all__ = ["Summary", "predict_into"]
