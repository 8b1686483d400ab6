"""The client, against servers that misbehave at the wire."""

import re
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from unrealcv import SocketMessage

from depthcue.capture.unrealcv.connection import Connection, ConnectionLost, command
from depthcue.core.errors import DepthcueError

needs_unix_sockets = pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="no Unix sockets")


def frame(payload):
    return struct.pack("<II", 0x9E2B83C1, len(payload)) + payload


def echo(client, number, text):
    client.sendall(frame(number + b":" + text))


@contextmanager
def serving(answer=echo, greeting=b"connected to test", listener=None):
    """A server for one client. `answer` handles whatever follows the handshake."""

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            if greeting:
                client.sendall(frame(greeting))
            while request := SocketMessage.ReceivePayload(client):
                number, _, text = request.partition(b":")
                (echo if text == b"vget /unrealcv/version" else answer)(client, number, text)

    with listener or socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield listener.getsockname()
        thread.join(5)


@given(st.floats(-1e8, 1e8))
def test_numbers_are_written_as_the_server_reads_them(number):
    text = command(number)
    assert re.fullmatch(r"[-+]?\d*[.]?\d+", text)
    assert float(text) == pytest.approx(number, abs=1e-4)


@pytest.mark.parametrize("word", ["two words", "line\nbreak", "", float("nan"), float("inf")])
def test_a_word_cannot_become_two_arguments(word):
    with pytest.raises(DepthcueError, match="one argument"):
        command("vset", word)


def test_many_requests_are_answered_in_order():
    commands = [f"vget /{number}" for number in range(700)]
    with serving() as address, Connection(address) as connection:
        assert connection.ask_all(commands) == commands


def test_replies_that_nobody_fetched_are_passed_over():
    with serving() as address, Connection(address) as connection:
        connection.send(["vget /abandoned"])
        assert connection.ask("vget", "/wanted") == "vget /wanted"


def test_a_late_reply_is_never_given_to_the_next_request():
    def late(*request):
        time.sleep(0.7)
        echo(*request)

    with serving(late) as address, Connection(address, timeout=0.5) as connection:
        with pytest.raises(ConnectionLost, match="did not answer `vget /first`"):
            connection.ask("vget", "/first")
        with pytest.raises(ConnectionLost):
            connection.ask("vget", "/second")


def test_the_deadline_holds_while_a_reply_trickles_in():
    def trickle(client, number, text):
        for byte in frame(number + b":" + b"x" * 100):
            client.sendall(bytes([byte]))
            time.sleep(0.05)

    with (
        serving(trickle) as address,
        Connection(address, timeout=0.5) as connection,
        pytest.raises(ConnectionLost, match="did not answer"),
    ):
        connection.ask("vget", "/slow")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (frame(b"-1:ok"), "reply to another request"),
        (b"HTTP/1.1 400 Bad Request", "not an UnrealCV frame"),
        (struct.pack("<II", 0x9E2B83C1, 2**31), "not an UnrealCV frame"),
        (frame(b"1:cut short")[:-3], "dropped the connection"),
    ],
)
def test_a_broken_reply_is_an_error(reply, message, capsys):
    def broken(client, number, text):
        client.sendall(reply)
        client.shutdown(socket.SHUT_WR)

    with (
        serving(broken) as address,
        Connection(address) as connection,
        pytest.raises(ConnectionLost, match=message),
    ):
        connection.ask("vget", "/anything")
    assert capsys.readouterr().out == ""


@given(st.binary(max_size=40) | st.binary(max_size=40).map(frame))
def test_any_garbage_ends_the_connection_with_an_error(garbage):
    def babble(client, *_):
        client.sendall(garbage)
        client.shutdown(socket.SHUT_WR)

    with serving(babble) as address, Connection(address) as link, pytest.raises(ConnectionLost):
        link.ask("vget", "/anything")


@pytest.mark.parametrize("greeting", [None, b"hello"])
def test_a_server_that_does_not_greet_is_refused(greeting):
    with serving(greeting=greeting) as address, pytest.raises(ConnectionLost, match="press Play"):
        Connection(address, timeout=0.2)


def test_a_missing_server_is_named_with_the_fix(nobody):
    with pytest.raises(ConnectionLost, match=f"(?s){nobody}.*leave out --engine"):
        Connection(nobody)


@pytest.mark.parametrize("address", ["", "9000", ":9000", "127.0.0.1:port", "127.0.0.1:70000"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(DepthcueError, match="HOST:PORT"):
        Connection(address)


def test_an_error_reply_names_the_command_and_leaves_the_connection_usable(engine):
    with Connection(engine.address) as connection:
        with pytest.raises(DepthcueError, match="`vget /camera/9/location`: Invalid sensor id"):
            connection.ask_all(["vget /camera/9/location", "vget /unrealcv/version"])
        assert connection.ask("vget", "/level/name") == "BuiltInCity_0"


def test_a_batch_left_open_by_an_earlier_client_holds_nothing_up(engine):
    with Connection(engine.address) as earlier:
        earlier.send(["vbatch 9", "vget /scene/name", "vget /cameras"])
        earlier.receive([earlier._awaited[0][0]])
    with Connection(engine.address, timeout=5) as connection:
        assert connection.ask("vget", "/level/name") == "BuiltInCity_0"


@needs_unix_sockets
def test_a_unix_socket_can_be_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    listener = socket.create_server("engine.socket", family=socket.AF_UNIX)
    with serving(listener=listener), Connection("unix:engine.socket") as connection:
        assert connection.ask("vget", "/it") == "vget /it"


@needs_unix_sockets
def test_the_socket_that_replaces_tcp_on_linux_is_found(nobody):
    path = Path(f"/tmp/unrealcv_{nobody.rpartition(':')[2]}.socket")
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    try:
        with serving(listener=listener), Connection(nobody) as connection:
            assert connection.ask("vget", "/it") == "vget /it"
    finally:
        path.unlink()
