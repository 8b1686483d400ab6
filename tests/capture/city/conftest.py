import io
import socket

import cv2
import numpy as np
import pytest
from unrealcv import SocketMessage

from depthcue.capture.city import City, CityServer


class Wire:
    """A bare client on the published framing, so that these tests do not lean on our own."""

    def __init__(self, server):
        self.server = server
        self.socket = socket.create_connection(server.address, timeout=60)
        self.sent = 0

    def send(self, *commands):
        for command in commands:
            SocketMessage.WrapAndSendPayload(self.socket, f"{self.sent}:{command}".encode())
            self.sent += 1

    def receive(self):
        return SocketMessage.ReceivePayload(self.socket)

    def is_silent(self):
        self.socket.settimeout(0.3)
        silent = self.receive() is None
        self.socket.settimeout(60)
        return silent

    def ask_all(self, *commands):
        numbers = range(self.sent, self.sent + len(commands))
        self.send(*commands)
        replies = [self.receive().split(b":", 1) for _ in commands]
        assert [int(number) for number, _ in replies] == list(numbers)
        return [body for _, body in replies]

    def ask(self, command):
        return self.ask_all(command)[0].decode()

    def do(self, *commands):
        assert self.ask_all(*commands) == [b"ok"] * len(commands)

    def picture(self, mode="lit"):
        (png,) = self.ask_all(f"vget /camera/1/{mode} png")
        return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR_RGB)

    def depth(self):
        return np.load(io.BytesIO(self.ask_all("vget /camera/1/depth npy")[0]))


@pytest.fixture(scope="session")
def city():
    return City(0)


@pytest.fixture
def connect():
    """Connects to a server, without reading its greeting."""
    wires = []
    yield lambda server: wires.append(Wire(server)) or wires[-1]
    for wire in wires:
        wire.socket.close()


@pytest.fixture
def wire(connect):
    """Connected to a fresh server, with a small camera 1 on a street."""
    with CityServer() as server:
        wire = connect(server)
        assert wire.receive() == b"connected to depthcue"
        assert wire.ask("vset /cameras/spawn") == "FusionCameraActor_0"
        wire.do("vset /camera/1/size 96 54", "vset /camera/1/location 9500 8000 170")
        yield wire
