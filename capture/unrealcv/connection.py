"""A connection to an UnrealCV server, with timeouts and with every reply checked.

The wire format is that of the `unrealcv` package. Its `Client` is not used, because after a timeout
it gives each caller the reply to the previous request.
"""

import math
import queue
import re
import secrets
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from unrealcv import SocketMessage

from ...core.errors import DepthcueError

Address = str | tuple[str, int]  # "host:port", "unix:/path/to/socket", or a host and a port
Listener = Callable[[str, bytes, float], None]  # gets each command, its reply and its seconds

DEFAULT_PORT = 9000
_HEADER = struct.Struct("<II")  # magic number, length
_MAX_FRAME_BYTES = 256 * 2**20  # the server's own limit
MAX_BATCH = 16
_GREETING_SECONDS = 10.0
_IDS = 10**8  # eight digits fit the server's int32
_RESUME_ADVICE = (
    "Start the engine again if it has crashed, then run the same command again to resume."
)
UPDATE_ADVICE = "Update the UnrealCV plugin to its 5.2 branch."
PATCH_ADVICE = (
    "Set bIgnoreTransparentObjects to true in the plugin's DepthCamSensor.cpp, and rebuild it "
    "(see docs/capture.md). depthcue tried a console command instead, but that had no effect."
)
PRESS_PLAY_ADVICE = (
    "No game seems to be running. Press Play in the editor, then repeat the command."
)


class ConnectionLost(DepthcueError):
    """Nothing more can be sent to this engine."""


def command(*words: str | float) -> str:
    """Join words into a command. The server splits at spaces, and cannot parse `1e-05`."""
    for word in words:
        one_word = word.split() == [word] if isinstance(word, str) else math.isfinite(word)
        if not one_word:
            raise DepthcueError(
                f"{word!r} cannot be one argument of an UnrealCV command.",
                "Use a finite number, or a name without spaces.",
            )
    return " ".join(f"{word:.4f}" if isinstance(word, float) else str(word) for word in words)


def refusal_error(text: str, reply: bytes) -> DepthcueError:
    """The error for a command that was answered with `error ...`."""
    reason = reply[6:200].decode(errors="replace")
    fix = (
        "If the command is from the plan, correct it there. Otherwise the plugin may be too old. "
        f"{UPDATE_ADVICE}"
    )
    return DepthcueError(
        f"The engine refused `{text}`: {reason}",
        PRESS_PLAY_ADVICE
        if re.search("player controller|sensor id", reason, re.IGNORECASE)
        else fix,
    )


def encode_frame(payload: bytes) -> bytes:
    """Add the wire header to a request or a reply."""
    return _HEADER.pack(SocketMessage.magic, len(payload)) + payload


def read_frame(stream: socket.socket) -> bytes:
    """Read one payload. Raises OSError if the peer has gone, and ValueError for a bad header."""
    # Not SocketMessage.ReceivePayload: it has no size limit, and it prints.
    magic, length = _HEADER.unpack(_read(stream, _HEADER.size))
    if magic != SocketMessage.magic or not 0 < length <= _MAX_FRAME_BYTES:
        raise ValueError("not an UnrealCV frame")
    return _read(stream, length)


def _read(stream: socket.socket, count: int) -> bytes:
    parts = []
    while count:
        # One call reads a whole image, so the GIL is released only once.
        if not (received := stream.recv(count, socket.MSG_WAITALL)):
            raise ConnectionResetError
        parts.append(received)
        count -= len(received)
    return b"".join(parts)


class Connection:
    """Requests are pipelined: `send` as many as you like, then `receive` their replies.

    A thread empties the socket at all times, because the plugin hangs up on a client that
    takes no data for 100 ms.
    """

    def __init__(
        self, address: Address, timeout: float = 60, listener: Listener | None = None
    ) -> None:
        self.name = address if isinstance(address, str) else f"{address[0]}:{address[1]}"
        self._timeout, self._listener = timeout, listener
        self._socket = _open_socket(self.name, min(timeout, _GREETING_SECONDS))
        self._socket.settimeout(None)
        self._awaited: deque[tuple[int, str, float]] = deque()  # id, command, and when it was sent
        self._next_id = secrets.randbelow(_IDS)  # unlike the ids of an earlier client
        self._arrived = queue.SimpleQueue[tuple[bytes | Exception, float]]()
        threading.Thread(target=self._read_all, name="unrealcv", daemon=True).start()
        try:
            self._await_greeting()
            self._flush_unfinished_batch()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def send(self, commands: Sequence[str], *, one_tick: bool = False) -> list[int]:
        """Send commands without waiting, and return their ids for `receive`.

        With `one_tick`, the engine runs them all in the same tick, so nothing moves between them.
        """
        if one_tick:
            assert len(commands) <= MAX_BATCH
        opening = [f"vbatch {len(commands)}"] if one_tick else []
        frames, ids = [], []
        for text in [*opening, *commands]:
            self._next_id = (self._next_id + 1) % _IDS
            self._awaited.append((self._next_id, text, time.monotonic()))
            ids.append(self._next_id)
            frames.append(encode_frame(f"{self._next_id}:{text}".encode()))
        try:
            self._socket.sendall(b"".join(frames))  # at once, so that a kill leaves no half batch
        except OSError as error:
            raise self._lost(f"dropped the connection ({error})") from None
        return ids[len(opening) :]

    def receive(self, ids: Sequence[int], *, may_fail: bool = False) -> list[bytes]:
        """Wait for the replies to these ids, discarding any earlier ones that were not fetched.

        An `error` reply raises an error, unless `may_fail` is set.
        """
        replies: list[bytes] = []
        while len(replies) < len(ids):
            expected, text, sent_at = self._awaited[0]
            frame, arrived_at = self._next_frame(self._timeout, f"`{text}`")
            number, _, body = frame.partition(b":")
            self._awaited.popleft()
            if number != b"%d" % expected:
                raise self._lost(f"answered `{text}` with the reply to another request")
            if self._listener:
                self._listener(text, body, arrived_at - sent_at)
            wanted = expected == ids[len(replies)]
            matters = (wanted and not may_fail) or text.startswith("vbatch")
            if matters and body.startswith(b"error"):
                raise refusal_error(text, body)
            if wanted:
                replies.append(body)
        return replies

    def ask_all(self, commands: Sequence[str], *, may_fail: bool = False) -> list[str]:
        """Send commands whose replies are text, and return those replies."""
        replies: list[bytes] = []
        for start in range(0, len(commands), 256):  # few enough that sending never has to wait
            replies += self.receive(self.send(commands[start : start + 256]), may_fail=may_fail)
        return [reply.decode(errors="replace") for reply in replies]

    def ask(self, *words: str | float) -> str:
        """Send one command, given as its words, and return its reply."""
        return self.ask_all([command(*words)])[0]

    def _await_greeting(self) -> None:
        try:
            greeting, _ = self._next_frame(min(self._timeout, _GREETING_SECONDS), "the connection")
        except ConnectionLost:
            greeting = b""
        if not greeting.startswith(b"connected"):
            raise ConnectionLost(
                f"Something is listening at {self.name}, but it did not send UnrealCV's greeting.",
                "Check the port, press Play in the editor, and close any other UnrealCV client. "
                "On Linux, an engine accepts only one TCP connection per launch, so restart it "
                "or connect to unix:/tmp/unrealcv_PORT.socket.",
            )

    def _flush_unfinished_batch(self) -> None:
        """Fill any batch that an earlier client left open, since it would hold up our requests."""
        last = self.send(["vget /unrealcv/version"] * MAX_BATCH)[-1]
        self._awaited.clear()
        for _ in range(2 * MAX_BATCH):
            if self._next_frame(self._timeout, "its first request")[0].startswith(b"%d:" % last):
                return
        raise self._lost("answers requests that we did not make")

    def _read_all(self) -> None:
        try:
            while True:
                self._arrived.put((read_frame(self._socket), time.monotonic()))
        except (OSError, ValueError) as error:
            self._arrived.put((error, time.monotonic()))

    def _next_frame(self, seconds: float, subject: str) -> tuple[bytes, float]:
        try:
            frame, arrived_at = self._arrived.get(timeout=seconds)
        except queue.Empty:
            fix = f"If the engine is only slow, raise `timeout` in the plan. {_RESUME_ADVICE}"
            raise self._lost(f"did not answer {subject} in {self._timeout:g} s", fix) from None
        if isinstance(frame, ValueError):
            raise self._lost(f"answered {subject} with something that is not an UnrealCV frame")
        if isinstance(frame, Exception):
            raise self._lost(f"dropped the connection before it answered {subject}")
        return frame, arrived_at

    def _lost(self, what: str, fix: str = _RESUME_ADVICE) -> ConnectionLost:
        self.close()  # a late reply must never be taken for the next request's
        return ConnectionLost(f"The engine at {self.name} {what}.", fix)


def _open_socket(address: str, timeout: float) -> socket.socket:
    try:
        if address.startswith("unix:"):
            return _open_unix_socket(address.removeprefix("unix:"), timeout)
        host, port = _host_and_port(address)
        # On Linux, this socket takes the place of TCP once the first client has left.
        successor = Path(f"/tmp/unrealcv_{port}.socket")
        if host in ("localhost", "127.0.0.1") and successor.is_socket():
            try:
                return _open_unix_socket(str(successor), timeout)
            except OSError:
                pass  # left by an earlier launch
        tcp = socket.create_connection((host, port), timeout)
    except (OSError, UnicodeError) as error:
        raise ConnectionLost(
            f"No UnrealCV server answers at {address} ({error}).",
            "Start Unreal with the UnrealCV plugin and press Play, "
            "or leave out --engine to use the built-in city.",
        ) from None
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return tcp


def _open_unix_socket(path: str, timeout: float) -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise OSError("this system has no Unix sockets")
    unix = socket.socket(socket.AF_UNIX)
    try:
        unix.settimeout(timeout)
        unix.connect(path)
    except OSError:
        unix.close()
        raise
    return unix


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":") if ":" in address else (address, "", str(DEFAULT_PORT))
    if not host or host.isdecimal() or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise DepthcueError(
            f"{address!r} is not an engine's address.",
            f"Write HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}, or unix:PATH.",
        )
    return host.strip("[]"), int(port)
