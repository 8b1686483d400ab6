"""Reading and writing video files, one frame at a time."""

import mmap
import os
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .arrays import Rgb
from .errors import DepthcueError
from .files import atomic_write

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".mpg")
_MIN_DECODED_SHARE = 0.9  # of the frame count in the header; trimming a video can hide some
_SLACK_FRAMES = 2
_MAX_DAMAGED_FRAMES = 100_000  # frames
_MPEG_PACKET = re.compile(b"\0\0\1([\xbb-\xff])(..)", re.DOTALL)  # stream id, length
_MPEG_SECTOR = 2048  # bytes

# FFmpeg would bury our error under a thousand lines about one damaged frame.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


class Video:
    """A video file, which is decoded once on opening to count its frames and find damage.

    It never seeks, because seeking misses frames in many codecs. Read the frames in order: going
    back starts again from the first one. `rate` is in frames per second.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open()
        self.rate = self._file.get(cv2.CAP_PROP_FPS) or 25
        self._length, seconds = 0, 0.0
        while self._file.grab():  # the frame count in the header is only an estimate
            self._length, seconds = self._length + 1, self._file.get(cv2.CAP_PROP_POS_MSEC) / 1000
        self._position = self._length
        if self._ended_early(seconds):
            raise DepthcueError(
                f"Frame {self._length} of {path} is damaged or missing, so the video cannot be "
                "read to its end.",
                "Use a complete copy, or save the readable part with `ffmpeg -i VIDEO "
                "repaired.mp4`.",
            )
        if not self._length:
            raise DepthcueError(
                f"{path} is missing, damaged or not a video.",
                "Check the path, or convert it to MP4.",
            )

    def __len__(self) -> int:
        return self._length

    def frame(self, number: int) -> Rgb:
        """Decode one frame, counted from 0, as height x width x 3 uint8 RGB."""
        if number < self._position:
            self._open()
        while self._position <= number:
            self._file.grab()
            self._position += 1
        decoded, bgr = self._file.retrieve()
        if not decoded:
            raise DepthcueError(
                f"Frame {number} of {self.path} is damaged.", "Use a complete copy of the video."
            )
        return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)

    def _ended_early(self, seconds: float) -> bool:
        """Whether decoding stopped before the real end. `seconds` is the last frame's time."""
        stated = int(self._file.get(cv2.CAP_PROP_FRAME_COUNT))
        # A frame that cannot be decoded looks like the end, except that more frames follow it.
        missing = min(max(stated - self._length, 0) + _SLACK_FRAMES, _MAX_DAMAGED_FRAMES)
        if any(self._file.grab() for _ in range(missing)):
            return True
        if self._length and self.path.suffix.lower() == ".mpg":
            return _is_cut_short(self.path)
        # Some formats state only a duration, and their frames may come at any rate.
        reached = max(self._length, seconds * self.rate)
        return self._length > 0 and reached < stated * _MIN_DECODED_SHARE - _SLACK_FRAMES

    def _open(self) -> None:
        name: Any = os.fsencode(self.path.absolute())  # OpenCV refuses a str that is not UTF-8
        self._file, self._position = cv2.VideoCapture(name, cv2.CAP_FFMPEG), 0


def _is_cut_short(path: Path) -> bool:
    """An MPEG program stream does not state its own length, but each of its packets does."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        last, end = None, 0
        while data[:4] == b"\0\0\1\xba" and (packet := _MPEG_PACKET.search(data, end)):
            last, end = packet, packet.end() + int.from_bytes(packet[2])
        if last is None or end > len(data):
            return last is not None
        if end < len(data):  # only the end code may follow, and not the next packet's header
            return data[end : end + 3] == b"\0\0\1" and data[end + 3 : end + 4] != b"\xb9"
        # An interrupted copy ends between sectors. In a complete video, the last sector is padded.
        header = data[last.end() : last.end() + 24]
        is_filled = last[1] == b"\xbe" or header.startswith(b"\xff") or b"\xff\xff" in header
        return end % _MPEG_SECTOR == 0 and not is_filled and data[-4:] != b"\0\0\1\xb7"


def write_video(path: Path, images: Iterable[Rgb], rate: float) -> None:
    """Write uint8 RGB images of one size as an MP4 with `rate` frames per second."""
    remaining = iter(images)
    first = next(remaining)
    with atomic_write(path, keep_suffix=True) as scratch:
        scratch.touch()  # OpenCV would not say why it cannot write
        file = cv2.VideoWriter(scratch, cv2.VideoWriter.fourcc(*"mp4v"), rate, first.shape[1::-1])
        try:
            if not file.isOpened():
                raise DepthcueError(
                    f"{path} cannot be written as a video.", "End its name in .mp4."
                )
            for image in chain([first], remaining):
                file.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        finally:
            file.release()
        # OpenCV does not report failed writes. An MP4's index comes last, so try to open it.
        if not cv2.VideoCapture(scratch, cv2.CAP_FFMPEG).grab():
            raise DepthcueError(f"{path} could not be written completely.", "Free some disk space.")
