"""What one fixed camera keeps from frame to frame, so that the backbone runs only on the patches that changed."""

REFRESH_SECONDS = 10.0


class Reuse:
    """Give it one camera's frames in order, from one thread at a time. It may go on from one step to the next."""

    def __init__(self, refresh_seconds: float = REFRESH_SECONDS) -> None:
        self.refresh_seconds = refresh_seconds  # the longest that a patch goes without being computed
