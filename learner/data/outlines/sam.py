"""Segment Anything 2.1, run at half of its published size."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import Sam2Config, Sam2Model

from cil.learner.device import Device
from cil.learner.pretrained import load_pretrained
from cil.runtime.arrays import Array, Pixels

NAME = "sam2.1-hiera-tiny"
SIDE = 512  # a fifth of the work of 1024, and the classes that it teaches are as good
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Embedding = list[Tensor]


class Sam:
    def __init__(self, device: Device, weights: Path | None = None) -> None:
        published = load_pretrained(NAME, weights)
        # The library's defaults are this network, so the weights are the only file to fetch.
        config: Any = Sam2Config()  # its parts are declared as dictionaries too
        config.prompt_encoder_config.image_size = SIDE
        config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
        with torch.device("meta"):
            model = Sam2Model(config)
        # The file also holds the parts that follow objects through a video.
        model.load_state_dict({name: torch.tensor(published[name]) for name in model.state_dict()}, assign=True)
        self._model, self._device = model.eval().to(device.where), device

    @torch.inference_mode()
    def embed(self, image: Pixels) -> Embedding:
        """The slow part, which no prompt changes. The image is stretched to a square."""
        square = np.asarray(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        normalised = (torch.tensor(square) / 255 - torch.tensor(_MEAN)) / torch.tensor(_STD)
        with self._device.explaining_full_memory(), self._device.autocast():
            levels = self._model.get_image_embeddings(normalised.permute(2, 0, 1)[None].to(self._device.where))
        return [level.float().contiguous() for level in levels]

    @torch.inference_mode()
    def decode(
        self,
        embedding: Embedding,
        points: Array,
        labels: Array,
        *,
        previous: Array | None = None,
        several: bool = False,
    ) -> tuple[Array, Array]:
        """Mask logits [candidates, SIDE / 4, SIDE / 4], and the IoU that the network expects of each.

        `points` are [n, 2] in 0..1. Their labels are 0 for outside, 1 for inside, and 2 and 3 for a box's corners.
        `previous` holds the logits that this prompt corrects.
        """
        where = self._device.where
        answer = self._model(
            image_embeddings=embedding,
            input_points=torch.tensor(points * SIDE - 0.5, dtype=torch.float32, device=where)[None, None],
            input_labels=torch.tensor(labels, device=where)[None, None],
            input_masks=None if previous is None else torch.tensor(previous, device=where)[None, None],
            multimask_output=several,
        )
        return answer.pred_masks[0, 0].cpu().numpy(), answer.iou_scores[0, 0].cpu().numpy()
