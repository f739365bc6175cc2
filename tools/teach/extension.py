"""Adding teaching to a server."""

import resource
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec

from starlette.routing import Route

from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.runtime.server.run import Extension
from cil.runtime.server.service import Service
from cil.tools.teach.messages import Setup


def teaching_extension(setup: Setup, *, enabled: bool) -> Extension:
    """What would fail only at the first step is refused now, before anybody has marked anything."""
    if not enabled:
        if setup != Setup(setup.model, tile=setup.tile):
            raise CilError("--preset, --size, --device and --weights are for teaching. Add --teach, or leave them out.")
        return lambda _: nullcontext(())
    if not find_spec("torch"):
        raise CilError('--teach needs torch, which is not installed. In a checkout of cil, run: pip install ".[learn]"')
    from cil.learner.flags import FixedFlags

    folder = ModelFolder(setup.model)
    flags = FixedFlags.parse(size=setup.size, preset=setup.preset)
    flags.check(folder.load() if folder.exists() else None)
    return partial(_teaching_routes, setup=setup)


@contextmanager
def _teaching_routes(service: Service, setup: Setup) -> Iterator[list[Route]]:
    from cil.tools.teach.routes import TeachRoutes

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would put the frames on the disk
    service.status_extras.append(lambda: {"teach": True})
    with closing(TeachRoutes(service, setup)) as routes:
        yield routes.routes()
