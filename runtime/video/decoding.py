"""One pass over a video track, which goes on after damage and keeps account of it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.format import Flags

from cil.runtime.video.losses import Losses

MAX_FAILED_READS = 100  # in a row; after that the rest of the file is given up
MAX_CLOCK_JUMP_SECONDS = 10.0  # in a format whose clock may be reset; FFmpeg's own threshold
_NO_PRESENTATION_TIMES = ("avi", "asf")  # these formats time their packets in decoding order


class Decoded(NamedTuple):
    picture: av.VideoFrame
    number: int
    time: float
    duration: float


class Decoding:
    def __init__(self, container: InputContainer, stream: av.VideoStream, rate: float) -> None:
        self._container, self._stream = container, stream
        # With threads, a decoder reports an error late or not at all, and conceals damage differently each time.
        stream.codec_context.thread_count = 1
        self._tick = float(stream.time_base or 0)
        self._usual_duration = 1 / rate
        self._flags = Flags(container.format.flags)
        self._last: Decoded | None = None
        self._last_stamp: int | None = None
        self._packets = self._hidden_packets = self._incomplete_packets = 0
        self._rejected: list[int | None] = []  # the stamps of rejected packets that no frame has passed yet
        self._ends: dict[int, float] = {}  # by track: the second that its packets reach
        self.losses = Losses(declared_frames=stream.frames or None)

    def __iter__(self) -> Iterator[Decoded]:
        for packet in self._read_packets():
            yield from self._decode(packet)
        yield from self._decode(None)  # the frames that the decoder held back
        self._close_accounts()

    def _read_packets(self) -> Iterator["av.Packet[Any]"]:
        failed_reads = 0
        while failed_reads < MAX_FAILED_READS:
            try:
                for packet in self._container.demux():
                    if packet.size:  # an empty one would tell the decoder that the track has ended
                        failed_reads = 0
                        self._note_end(packet)
                        if packet.stream.index == self._stream.index:
                            yield packet
                return
            except av.FFmpegError:
                self.losses.unreadable_parts += not failed_reads
                self._note_fault()
                failed_reads += 1

    def _decode(self, packet: "av.Packet[Any] | None") -> Iterator[Decoded]:
        # An edit list marks the packets that are only there for later frames to refer to.
        hidden = packet is not None and packet.is_discard
        self._packets += packet is not None
        self._hidden_packets += hidden
        try:
            pictures = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            self._note_fault()
            if packet is not None and not hidden:
                self.losses.lost += 1
                self._rejected.append(packet.pts)
            return
        if packet is not None and packet.is_corrupt:
            self._incomplete_packets += 1
            self._note_fault()
        for picture in pictures:
            self._last = self._place(picture)
            self.losses.decoded += 1
            if picture.is_corrupt:
                self.losses.damaged += 1
                self._note_fault()
            yield self._last

    def _place(self, picture: av.VideoFrame) -> Decoded:
        later = [stamp for stamp in self._rejected if stamp is not None and stamp > (picture.pts or 0)]
        skipped, self._rejected = len(self._rejected) - len(later), [*later]
        stamp = picture.dts if self._container.format.name in _NO_PRESENTATION_TIMES else picture.pts
        number, time = skipped, 0.0
        if last := self._last:
            number, time = last.number + 1 + skipped, last.time + self._interval(last, stamp)
        self._last_stamp = stamp
        return Decoded(picture, number, time, self._duration(picture, number, time))

    def _duration(self, picture: av.VideoFrame, number: int, time: float) -> float:
        """The last frame lasts until the track ends. MP4 gives durations in decoding order, so its own can err."""
        left = (self._stream.duration or 0) * self._tick - time
        if number + 1 == self._stream.frames and left > self._tick / 2:
            return left
        return (picture.duration or 0) * self._tick or self._usual_duration

    def _interval(self, last: Decoded, stamp: int | None) -> float:
        """Seconds since the last frame. A bare stream has no clock, and joined recordings each have their own."""
        if stamp is None or self._last_stamp is None:
            return last.duration
        seconds = (stamp - self._last_stamp) * self._tick
        jumped = Flags.ts_discont in self._flags and seconds > last.duration + MAX_CLOCK_JUMP_SECONDS
        return last.duration if seconds <= 0 or jumped else seconds

    def _note_end(self, packet: "av.Packet[Any]") -> None:
        if (start := packet.dts if packet.pts is None else packet.pts) is not None:
            end, track = float((start + (packet.duration or 0)) * packet.time_base), packet.stream.index
            self._ends[track] = max(end, self._ends.get(track, end))

    def _note_fault(self) -> None:
        if self.losses.first_fault_seconds is None:
            self.losses.first_fault_seconds = self._last.time + self._last.duration if self._last else 0.0

    def _close_accounts(self) -> None:
        losses = self.losses
        losses.damaged = max(losses.damaged, self._incomplete_packets)
        # A decoder drops frames without an error too, such as those before the first key frame.
        # Interlaced video may have a packet for each field, so there the two counts cannot be compared.
        if self._last and not self._last.picture.interlaced_frame:
            losses.lost = max(losses.lost, self._packets - self._hidden_packets - losses.decoded)
        if (missing := self._missing_seconds()) > self._usual_duration * 0.9:
            losses.missing_seconds = missing

    def _missing_seconds(self) -> float:
        """By time, because an intact file can declare frames that an edit list cuts or that an AVI leaves empty."""
        container, stream = self._container, self._stream
        if Flags.no_timestamps in self._flags or stream.index not in self._ends or 0 < stream.frames <= self._packets:
            return 0.0
        if container.format.name == "avi":  # FFmpeg shortens the duration to match the size, and keeps the count
            return stream.frames * self._tick - self._ends[stream.index] - self._usual_duration
        if stream.frames and stream.duration:
            return stream.duration * self._tick - self._ends[stream.index]
        # The container's length is that of its longest track, which may be the sound.
        return (container.duration or 0) / av.time_base - max(self._ends.values()) - self._usual_duration
