"""UnrealCV's wire protocol and game loop, on a TCP socket."""

import contextlib
import math
import queue
import re
import select
import socket
import struct
import threading
import time
from typing import Self

from ....core.errors import DepthcueError
from ..scene import City
from .commands import PROJECT, execute
from .faults import Faults
from .level import Level

_HEADER = struct.Struct("<II")
_MAGIC = 0x9E2B83C1
_MAX_PAYLOAD_BYTES = 256 * 2**20
_REQUESTS_PER_TICK = 32
_PATIENCE_SECONDS = 0.1  # UnrealCV tries to send 100 times, a millisecond apart
_WITHOUT_WAITING = getattr(socket, "MSG_DONTWAIT", 0)  # Windows lacks it
_POLL_SECONDS = 0.1  # how soon an idle server notices that it should stop

Request = tuple[str, str]  # id and command
Inbox = queue.SimpleQueue[Request | None]  # None: the client has gone


class CityServer:
    """An UnrealCV server for the built-in city, which serves one client at a time.

    Use it in a `with` block, where it runs on a thread, or call `serve_forever()`.

    Args:
        seed: Chooses the city.
        host: The address to listen on.
        port: The TCP port. With 0, a free one is chosen, and `address` gives it.
        tick_rate: Ticks per second, for which requests wait as they do in a game. With None, a tick
            starts as soon as there is work.
        faults: Faults to simulate, for tests.
        patience: Like UnrealCV, hang up on a client that reads no data for this many seconds. With
            None, wait for ever.
    """

    def __init__(
        self,
        seed: int = 0,
        host: str = "127.0.0.1",
        port: int = 0,
        tick_rate: float | None = None,
        faults: Faults | None = None,
        patience: float | None = _PATIENCE_SECONDS,
    ) -> None:
        if tick_rate is not None and not 0 < tick_rate < math.inf:
            raise DepthcueError(
                f"The tick rate must be a positive number, but it is {tick_rate}.",
                "Use a rate such as 30, or leave it out.",
            )
        try:
            self._listener = socket.create_server((host, port))
        except (OSError, OverflowError) as error:
            raise DepthcueError(
                f"The city cannot listen on {host}:{port}: {error}",
                "Choose another port, or stop the program that holds this one.",
            ) from error
        self._listener.settimeout(_POLL_SECONDS)
        self.address: tuple[str, int] = self._listener.getsockname()[:2]
        self.level = Level(City(seed), faults or Faults(), self.address[1])
        self.ticks = 0  # the number of ticks that had work
        self._period = 1 / tick_rate if tick_rate else 0.0
        self._patience = patience
        self._next_tick = 0.0
        self._batch: list[Request] = []  # as in UnrealCV, an unfinished one outlives its client
        self._batch_size = 0
        self._client: socket.socket | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="city server", daemon=True)

    @property
    def faults(self) -> Faults:
        return self.level.faults

    @faults.setter
    def faults(self, faults: Faults) -> None:
        self.level.faults = faults

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def serve_forever(self) -> None:
        """Serve until Ctrl-C, or until another thread calls `close()`."""
        with contextlib.nullcontext() if self._thread.is_alive() else self:
            while self._thread.is_alive():
                self._thread.join(_POLL_SECONDS)  # on Windows, Ctrl-C cannot end an endless wait

    def close(self) -> None:
        self._stopping.set()
        if client := self._client:
            _hang_up(client)
        if self._thread.is_alive():
            self._thread.join()
        self._listener.close()

    def _serve(self) -> None:
        with self._listener:
            while not self._stopping.is_set():
                try:
                    self._client, _ = self._listener.accept()
                except TimeoutError, ConnectionError:
                    continue
                with self._client as client:
                    self._serve_client(client)

    def _serve_client(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _send(client, f"connected to {PROJECT}".encode())
        inbox = Inbox()
        reader = threading.Thread(target=_receive, args=(client, inbox), daemon=True)
        reader.start()
        try:
            self._run_ticks(client, inbox)
        finally:
            _hang_up(client)
            reader.join()

    def _run_ticks(self, client: socket.socket, inbox: Inbox) -> None:
        taken = 0
        while not self._stopping.is_set():
            self._wait_for_tick(inbox)
            requests = [inbox.get()]
            while len(requests) < _REQUESTS_PER_TICK and not inbox.empty():
                requests.append(inbox.get())
            self.ticks += 1
            try:
                for request in requests:
                    limit = self.faults.drop_after
                    if request is None or (limit is not None and taken >= limit):
                        return
                    taken += 1
                    self._take(client, request)
            finally:
                self.level.end_tick()

    def _wait_for_tick(self, inbox: Inbox) -> None:
        """Ticks stay regular while the server is idle, and one that overruns delays the next."""
        while self._period:
            now = time.perf_counter()
            self._stopping.wait(self._next_tick - now)
            self._next_tick = max(self._next_tick, now) + self._period
            if not inbox.empty():
                return

    def _take(self, client: socket.socket, request: Request) -> None:
        if not self._batch_size and (asked := re.fullmatch(r"vbatch (\d{1,9})", request[1])):
            self._batch_size = int(asked[1])
            _send(client, request[0].encode(), b":ok")
            return
        self._batch.append(request)
        if len(self._batch) >= self._batch_size:
            batch, self._batch, self._batch_size = self._batch, [], 0
            for number, command in batch:
                reply = execute(self.level, command)
                _send(client, number.encode(), b":", reply, patience=self._patience)


def _receive(client: socket.socket, inbox: Inbox) -> None:
    """Read requests until the client leaves or sends a bad frame."""
    with contextlib.suppress(OSError, struct.error), client.makefile("rb") as stream:
        while True:
            magic, length = _HEADER.unpack(stream.read(_HEADER.size))
            if magic != _MAGIC or not 0 < length <= _MAX_PAYLOAD_BYTES:
                break
            if len(payload := stream.read(length)) < length:
                break
            number, colon, command = payload.decode(errors="replace").partition(":")
            if colon and number.isdecimal():
                inbox.put((number, command))
    inbox.put(None)


def _send(client: socket.socket, *parts: bytes, patience: float | None = None) -> None:
    rest = memoryview(b"".join([_HEADER.pack(_MAGIC, sum(map(len, parts))), *parts]))
    with contextlib.suppress(OSError):  # the reader notices a client that has gone
        if patience is None:
            client.sendall(rest)
            return
        while rest:
            if not select.select([], [client], [], patience)[1]:
                _hang_up(client)
            rest = rest[client.send(rest, _WITHOUT_WAITING) :]


def _hang_up(client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
