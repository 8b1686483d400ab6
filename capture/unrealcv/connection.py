"""A connection to an UnrealCV server, with deadlines and with every reply checked.

The frames are those of the `unrealcv` package. Its `Client` is not used, since after a timeout it
hands each caller the reply to the request before.
"""

import io
import math
import secrets
import socket
import struct
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

from unrealcv import SocketMessage

from ...core.errors import DepthcueError

Address = str | tuple[str, int]  # "host:port", "unix:/path/to/socket", or a host and a port

DEFAULT_PORT = 9000
_HEADER = struct.Struct("<II")  # magic number, length
_LARGEST_FRAME = 256 * 2**20  # the server's own limit
_LARGEST_BATCH = 16
_GREETING_SECONDS = 10.0
_IDS = 10**8  # eight digits fit the server's int32
_RESUME = "Start the engine again if it has crashed, then repeat the command: it resumes."


class ConnectionLost(DepthcueError):
    """Nothing more can be sent to this engine."""


def command(*words: str | float) -> str:
    """Words as one command. The server splits at spaces and cannot read `1e-05`."""
    for word in words:
        one_word = word.split() == [word] if isinstance(word, str) else math.isfinite(word)
        if not one_word:
            raise DepthcueError(
                f"{word!r} cannot be one argument of an UnrealCV command.",
                "Use a finite number, or a name without spaces.",
            )
    return " ".join(f"{word:.4f}" if isinstance(word, float) else str(word) for word in words)


class Connection:
    """Requests are pipelined: `send` as many as you like, then `receive` their replies."""

    def __init__(self, address: Address, timeout: float = 60) -> None:
        self.name = address if isinstance(address, str) else f"{address[0]}:{address[1]}"
        self._timeout = timeout
        self._socket = _open_socket(self.name, min(timeout, _GREETING_SECONDS))
        self._awaited: deque[tuple[int, str]] = deque()
        self._next_id = secrets.randbelow(_IDS)  # unlike the ids of an earlier client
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
        self._socket.close()

    def send(self, commands: Sequence[str], *, one_tick: bool = False) -> list[int]:
        """Send commands without waiting. With `one_tick`, the world stands still between them."""
        if one_tick:
            assert len(commands) <= _LARGEST_BATCH
        opening = [f"vbatch {len(commands)}"] if one_tick else []
        frames, ids = io.BytesIO(), []
        for text in [*opening, *commands]:
            self._next_id = (self._next_id + 1) % _IDS
            self._awaited.append((self._next_id, text))
            ids.append(self._next_id)
            payload = f"{self._next_id}:{text}".encode()
            SocketMessage.WrapAndSendPayload(SimpleNamespace(sendall=frames.write), payload)
        try:
            self._socket.settimeout(self._timeout)
            self._socket.sendall(frames.getvalue())  # at once, so that a kill leaves no half batch
        except OSError as error:
            raise self._lost(f"dropped the connection ({error})") from None
        return ids[len(opening) :]

    def receive(self, ids: Sequence[int], *, may_fail: bool = False) -> list[bytes]:
        """The replies to those requests. Earlier ones that nobody fetched are passed over."""
        replies: list[bytes] = []
        while len(replies) < len(ids):
            expected, text = self._awaited[0]
            number, _, body = self._read_frame(self._timeout, f"`{text}`").partition(b":")
            self._awaited.popleft()
            if number != b"%d" % expected:
                raise self._lost(f"answered `{text}` with the reply to another request")
            wanted = expected == ids[len(replies)]
            if body.startswith(b"error") and (wanted or text.startswith("vbatch")) and not may_fail:
                raise DepthcueError(
                    f"The engine refused `{text}`: {body[6:200].decode(errors='replace')}",
                    "If the command is from the plan, mend it there. "
                    "Otherwise update the UnrealCV plugin to its 5.2 branch.",
                )
            if wanted:
                replies.append(body)
        return replies

    def ask_all(self, commands: Sequence[str], *, may_fail: bool = False) -> list[str]:
        """The replies to commands that answer in text."""
        replies: list[bytes] = []
        for start in range(0, len(commands), 256):  # few enough that neither side's buffer fills
            replies += self.receive(self.send(commands[start : start + 256]), may_fail=may_fail)
        return [reply.decode(errors="replace") for reply in replies]

    def ask(self, *words: str | float) -> str:
        return self.ask_all([command(*words)])[0]

    def _await_greeting(self) -> None:
        try:
            greeting = self._read_frame(min(self._timeout, _GREETING_SECONDS), "the connection")
        except ConnectionLost:
            greeting = b""
        if not greeting.startswith(b"connected"):
            raise ConnectionLost(
                f"Something listens at {self.name}, but did not greet as UnrealCV does.",
                "Check the port, press Play in the editor, and close any other UnrealCV client. "
                "On Linux an engine takes one TCP connection a launch: "
                "restart it, or connect to unix:/tmp/unrealcv_PORT.socket.",
            )

    def _flush_unfinished_batch(self) -> None:
        """A batch that an earlier client left open would hold our requests, so fill it."""
        last = self.send(["vget /unrealcv/version"] * _LARGEST_BATCH)[-1]
        self._awaited.clear()
        for _ in range(2 * _LARGEST_BATCH):
            if self._read_frame(self._timeout, "its first request").startswith(b"%d:" % last):
                return
        raise self._lost("answers requests that we did not make")

    def _read_frame(self, seconds: float, subject: str) -> bytes:
        # Not SocketMessage.ReceivePayload: it has no deadline or size limit, and it prints.
        deadline = time.monotonic() + seconds
        magic, length = _HEADER.unpack(self._read(_HEADER.size, deadline, subject))
        if magic != SocketMessage.magic or not 0 < length <= _LARGEST_FRAME:
            raise self._lost(f"answered {subject} with something that is not an UnrealCV frame")
        return self._read(length, deadline, subject)

    def _read(self, count: int, deadline: float, subject: str) -> bytes:
        parts = []
        while count:
            try:
                self._socket.settimeout(max(deadline - time.monotonic(), 1e-6))
                received = self._socket.recv(min(count, 2**22))
            except TimeoutError:
                fix = f"If the engine is only slow, raise `timeout` in the plan. {_RESUME}"
                raise self._lost(f"did not answer {subject} in {self._timeout:g} s", fix) from None
            except OSError:
                received = b""
            if not received:
                raise self._lost(f"dropped the connection before it answered {subject}")
            parts.append(received)
            count -= len(received)
        return b"".join(parts)

    def _lost(self, what: str, fix: str = _RESUME) -> ConnectionLost:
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
