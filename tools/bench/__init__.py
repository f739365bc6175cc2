"""`cil bench`: every method on the same work. See docs/bench.md."""

import sys

from cil.tools.bench import splits as source
from cil.tools.bench import stored_images as memory

# Their names in release 0.1.
sys.modules |= {f"{__name__}.source": source, f"{__name__}.memory": memory}
