"""The limits of teaching, which docs/development/teaching.md states."""

MAX_FRAMES = 32
MAX_GOOD_FRAMES = 100  # they need no marking, and each takes one pass of the backbone
MAX_FRAME_BYTES = 256 * 2**20  # of all their pixels
FRAMES_PREPARED = 8  # of one step, on which the worker starts before it is asked to
MAX_SIDE = 1920  # a larger frame is scaled down, unless the model sees it in tiles
MAX_MARKS = 200  # in one frame
MAX_CLICKS = 32  # for one outline
MAX_DOCUMENT_BYTES = 2**20  # of a request's JSON, and so of one frame's marks
MAX_CALLS = 8  # photos and outlines in hand
FRAME_SECONDS = 15 * 60  # after the teacher's last action, the frames are dropped
ABSENCE_SECONDS = 30  # after the teacher's last request, or the last action if nothing is marked, another may take over
IDLE_SECONDS = 120  # after the last action of a teacher who has marks, another may take over

RECENT_SECONDS = 6.0
MAX_RECENT_FRAMES = 30  # for each camera
MAX_RECENT_BYTES = 96 * 2**20  # for all cameras together
MAX_SUGGESTIONS = 4
