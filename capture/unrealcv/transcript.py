"""What an engine answered, kept small enough to send to someone, and a server that replays it.

Pictures are kept as JPEG, and depth and masks without loss. Of the captures of one kind between
two commands that change something, only the last is kept, since the others were thrown away.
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
from .connection import framed, read_frame

Exchange = dict[str, Any]  # command, reply and seconds; for a capture, also bytes and maybe file

_CAPTURE = re.compile(r"vget /camera/\d+/(lit|depth|object_mask) ")
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 85]
_SHOWN_BYTES = 256  # of a capture that cannot be decoded


class Transcript:
    """Give its `hear` to a connection as the listener."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self._files: dict[str, bytes] = {}
        self._latest: dict[str, tuple[Exchange, bytes]] = {}  # by command

    def hear(self, command: str, reply: bytes, seconds: float) -> None:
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
        """The captures that the exchanges name."""
        self._keep_latest()
        return self._files

    def _keep_latest(self) -> None:
        for command, (exchange, reply) in self._latest.items():
            try:
                header, suffix, data = _packed(command, reply)
            except (*NPY_ERRORS, struct.error, cv2.error):
                exchange["header"] = reply[:_SHOWN_BYTES].hex()
                continue
            name = f"captures/{hashlib.sha256(data).hexdigest()[:12]}{suffix}"
            exchange.update(header=header.hex(), file=name)
            self._files[name] = data
        self._latest.clear()


@contextmanager
def replaying(exchanges: list[Exchange], files: Mapping[str, bytes]) -> Iterator[tuple[str, int]]:
    """The loopback address of a server that answers one client as the engine once did."""
    script = _Script(exchanges, files)

    def serve() -> None:
        with suppress(OSError, ValueError), listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            client.sendall(framed(b"connected to a replay"))
            while True:
                number, _, command = read_frame(client).partition(b":")
                client.sendall(framed(number + b":" + script.answer(command.decode())))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()


class _Script:
    """Each command that changes something begins a step, in which questions have fixed answers.

    Steps are matched without their numbers, and may be skipped. So a client that has since
    learned to ask less, or to try other values, can still be replayed.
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
        pixels = _unpacked(name, self._files[name]) if name else b""
        return bytes.fromhex(exchange["header"]) + pixels


def _changes_something(command: str) -> bool:
    return not command.startswith(("vget", "vbatch"))


def _key(command: str) -> str:
    return re.sub(r" -?[\d.]+(?= |$)", "", command)


def _packed(command: str, reply: bytes) -> tuple[bytes, str, bytes]:
    """A capture's header, and the suffix and content of a file for its pixels."""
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


def _unpacked(name: str, data: bytes) -> bytes:
    if name.endswith(".raw"):
        return data
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        return b""
    if name.endswith(".depth.png"):
        return image.view(np.float16).astype("<f4").tobytes()
    return cv2.cvtColor(image, cv2.COLOR_BGR2BGRA).tobytes()
