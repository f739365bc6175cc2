"""What the methods that train a backbone share."""

import sys

from cil.learner.training import process_group

sys.modules[f"{__name__}.world"] = process_group  # its name in release 0.1
