"""Decoding a video with PyAV."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

from recon.capture.colour import Rgb, from_signal, is_wide
from recon.capture.photos import thread_count
from recon.errors import InputError

_LEAST_SHARE = 0.8  # of a video that must be there


@dataclass(frozen=True)
class VideoFrame:
    stored: Any  # PyAV's
    pixel_aspect: float  # width over height

    def grey(self) -> UInt8[np.ndarray, "height width"]:
        return self._one_moment(self.stored.to_ndarray(format="gray"))

    def shown(self) -> Rgb:
        """Upright, in sRGB and with square pixels."""
        frame, codes = self.stored, (self.stored.color_primaries, self.stored.color_trc)
        if is_wide(*codes):
            pixels = from_signal(frame.to_ndarray(format="rgb48le") / np.float32(65535), *codes)
        else:
            pixels = frame.to_ndarray(format="rgb24")
        size = round(frame.width * max(self.pixel_aspect, 1)), round(frame.height / min(self.pixel_aspect, 1))
        pixels = cv2.resize(self._one_moment(pixels), size, interpolation=cv2.INTER_CUBIC)
        return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))

    def _one_moment(self, pixels: UInt8[np.ndarray, "height ..."]) -> UInt8[np.ndarray, "rows ..."]:
        """The odd and the even rows of an interlaced frame were taken from different places."""
        return np.ascontiguousarray(pixels[::2]) if self.stored.interlaced_frame else pixels


@contextmanager
def _opened(video: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its main picture stream, which is neither a cover nor a depth track."""
    import av  # which photos are spared

    try:
        with av.open(video.absolute()) as container:
            if (stream := container.streams.best("video")) is None:
                raise InputError(f"{video} holds no pictures. Copy it again, or save it as MP4.")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{video} is not a whole, readable video. Copy it again, or save it as MP4.") from error


def count_packets(video: Path) -> int:
    """At least as many as its frames. Headers cannot tell: the rate may vary, and a recorder may state no length."""
    with _opened(video) as (container, stream):
        count, end = 0, 0.0
        for packet in container.demux():
            count += packet.stream is stream and packet.size > 0 and not packet.is_discard
            if packet.pts is not None:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        stated = (container.duration or 0) / 1e6
        # The last frame's own length is not always stored.
        if 0 < end < _LEAST_SHARE * stated - end / max(count - 1, 1):
            raise InputError(f"{video} breaks off after {end:.1f} of its {stated:.1f} seconds. Copy it again.")
        return count


def decode(video: Path) -> Generator[VideoFrame]:
    """Passes over a few damaged frames, as a player does."""
    import av

    with _opened(video) as (container, stream):
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", thread_count()
        aspect, whole, damaged = float(stream.sample_aspect_ratio or 1), 0, 0
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                damaged += 1
                continue
            whole += len(frames)
            yield from (VideoFrame(frame, aspect) for frame in frames)
        if whole < _LEAST_SHARE * (whole + damaged):
            raise InputError(f"{damaged} of the {whole + damaged} frames of {video} are damaged. Copy it again.")
