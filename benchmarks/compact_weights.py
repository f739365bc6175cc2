"""Write DINOv2-S's weights in 46 MB in place of 88, to carry to a machine without a network.

    python benchmarks/compact_weights.py DIR

Name DIR there with CIL_WEIGHTS. cil rounds the blocks' matrices to FP16 anyway, so the copy makes the same models.
"""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

from cil.learner.pretrained import FILE_NAME, load_pretrained
from cil.runtime.files import write_atomically

BACKBONE = "dinov2-small"


def write_compact_weights(folder: Path) -> Path:
    weights = load_pretrained(BACKBONE)
    matrices = {name: value for name, value in weights.items() if name.startswith("encoder.") and value.ndim == 2}
    weights |= {name: value.astype(np.float16) for name, value in matrices.items()}
    write_atomically(path := folder / BACKBONE / FILE_NAME, safetensors.numpy.save(weights))
    return path


if __name__ == "__main__":
    print(write_compact_weights(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
