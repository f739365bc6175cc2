"""The name that cil.tools.doctor.engines had in release 0.1."""

import sys

from cil.tools.doctor import engines

sys.modules[__name__] = engines
