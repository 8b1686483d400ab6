"""A compact log of an engine's replies, for bug reports, and a server that replays it.

Images are kept as JPEG, and depth and masks losslessly. Between two commands that change something,
only the last capture of each kind is kept, because the recorder discarded the others.
"""

import hashlib
import io
import re
import socket
import struct
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import numpy as np

from ...core.images import NPY_ERRORS
from .connection import encode_frame, read_frame

Exchange = dict[str, Any]  # command, reply and seconds; for a capture, also bytes and maybe file

_CAPTURE = re.compile(r"vget /camera/\d+/(lit|depth|object_mask) ")
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 85]
_SHOWN_BYTES = 256  # of a capture that cannot be decoded


class Transcript:
    """Collects commands and replies. Pass its `record` method to a connection as the listener."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self._files: dict[str, bytes] = {}
        self._latest: dict[str, tuple[Exchange, bytes]] = {}  # by command

    def record(self, command: str, reply: bytes, seconds: float) -> None:
        exchange: Exchange = {"command": command, "seconds": round(seconds, 4)}
        self.exchanges.append(exchange)
        if _CAPTURE.match(command) and not reply.startswith(b"error"):
            exchange["bytes"] = len(reply)
            self._latest[command] = exchange, reply
            return
        exchange["reply"] = reply.decode(errors="replace")
        if _changes_something(command):
            self._keep_latest()

    def files(self) -> dict[str, bytes]:
        """Return the compressed captures, under the file names that `exchanges` refer to."""
        self._keep_latest()
        return self._files

    def _keep_latest(self) -> None:
        for command, (exchange, reply) in self._latest.items():
            try:
                header, suffix, data = _compress(command, reply)
            except (*NPY_ERRORS, struct.error, cv2.error):
                exchange["header"] = reply[:_SHOWN_BYTES].hex()
                continue
            name = f"captures/{hashlib.sha256(data).hexdigest()[:12]}{suffix}"
            exchange.update(header=header.hex(), file=name)
            self._files[name] = data
        self._latest.clear()


@contextmanager
def replay_server(
    exchanges: list[Exchange], files: Mapping[str, bytes]
) -> Iterator[tuple[str, int]]:
    """Yield the loopback address of a server that gives one client the recorded replies."""
    script = _Script(exchanges, files)

    def serve() -> None:
        with suppress(OSError, ValueError), listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            client.sendall(encode_frame(b"connected to a replay"))
            while True:
                number, _, command = read_frame(client).partition(b":")
                client.sendall(encode_frame(number + b":" + script.answer(command.decode())))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()


class _Script:
    """Looks up recorded replies. Each command that changes something starts a new step.

    Commands are matched without their numbers, and steps may be skipped. So a report can still be
    replayed by a later client that asks less or tries other values.
    """

    def __init__(self, exchanges: list[Exchange], files: Mapping[str, bytes]) -> None:
        self._files = files
        self._steps: list[dict[str, list[Exchange]]] = [{}]
        for exchange in exchanges:
            if _changes_something(exchange["command"]):
                self._steps.append({})
            if "reply" in exchange or "header" in exchange:
                self._steps[-1].setdefault(_key(exchange["command"]), []).append(exchange)
        self._step = 0

    def answer(self, command: str) -> bytes:
        key, advances = _key(command), _changes_something(command)
        # The connection's opening questions are not in a transcript, but are asked again in it.
        steps = range(self._step + 1, len(self._steps)) if advances else range(self._step, -1, -1)
        step = next((step for step in steps if key in self._steps[step]), None)
        if step is None:
            if command.startswith("vbatch"):
                return b"ok"
            if self._step == len(self._steps) - 1:
                raise ConnectionResetError  # as the engine did
            return b"error The report holds no reply to this command"
        if advances:
            self._step = step
        waiting = self._steps[step][key]
        exchange = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        if "reply" in exchange:
            return str(exchange["reply"]).encode()
        name = exchange.get("file")
        pixels = _decompress(name, self._files[name]) if name else b""
        return bytes.fromhex(exchange["header"]) + pixels


def _changes_something(command: str) -> bool:
    return not command.startswith(("vget", "vbatch"))


def _key(command: str) -> str:
    return re.sub(r" -?[\d.]+(?= |$)", "", command)


def _compress(command: str, reply: bytes) -> tuple[bytes, str, bytes]:
    """Split a capture into its header, and a file suffix and contents for its pixels."""
    if command.endswith("npy"):
        depth = np.lib.format.read_array(io.BytesIO(reply), allow_pickle=False)
        header = reply[: len(reply) - depth.nbytes]
        with np.errstate(over="ignore"):
            halves = depth.astype(np.float16)
        if depth.dtype == np.float32 and np.array_equal(halves, depth, equal_nan=True):
            return header, ".depth.png", cv2.imencode(".png", halves.view(np.uint16))[1].tobytes()
        return header, ".raw", depth.tobytes()
    width, height = struct.unpack_from("<ii", reply, 18)
    start = len(reply) - 4 * width * abs(height)
    bgra = np.frombuffer(reply, np.uint8, offset=start).reshape(abs(height), width, 4)
    suffix, options = (".jpg", _JPEG) if "/lit " in command else (".png", [])
    return reply[:start], suffix, cv2.imencode(suffix, bgra[..., :3], options)[1].tobytes()


def _decompress(name: str, data: bytes) -> bytes:
    if name.endswith(".raw"):
        return data
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        return b""
    if name.endswith(".depth.png"):
        return image.view(np.float16).astype("<f4").tobytes()
    return cv2.cvtColor(image, cv2.COLOR_BGR2BGRA).tobytes()
