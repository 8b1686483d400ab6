"""A running level: pausing it, querying its actors, and undoing our changes on exit."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ..shots import CENTIMETRES
from .connection import PRESS_PLAY_ADVICE, Address, Connection, Listener, command
from .decoding import decode_numbers

_MOVES_AN_ACTOR = re.compile(r"vset (/object/\S+/(?:location|rotation)) ")
_UNDERGROUND = -1000.0 * CENTIMETRES


@contextmanager
def open_engine(
    address: Address, timeout: float = 60, listener: Listener | None = None
) -> Iterator[Engine]:
    """Connect to an engine whose game is running. `timeout` is in seconds for one reply."""
    with Connection(address, timeout, listener) as connection, ExitStack() as undo:
        yield Engine(connection, undo)


class Engine:
    """A running level. Get one from `open_engine`."""

    def __init__(self, connection: Connection, undo: ExitStack) -> None:
        self.connection, self.name, self._undo = connection, connection.name, undo
        self._first_of_class: dict[str, str] = {}
        self.version = connection.ask("vget", "/unrealcv/version")
        # The server answers from the editor's start, but only a game can say whether it is paused.
        questions = ["vget /level/name", "vget /action/game/is_paused"]
        replies = connection.ask_all(questions, may_fail=True)
        for question, reply in zip(questions, replies, strict=True):
            if reply.startswith("error") and "handler" not in reply:
                raise DepthcueError(
                    f"The engine at {self.name} answered `{question}` with `{reply}`.",
                    PRESS_PLAY_ADVICE,
                )
        self.level = connection.ask("vget", "/level/name")

    def on_exit(self, undo: Callable[[], object]) -> None:
        """Register a function to call when the engine is closed. The last one added runs first."""

        def attempt() -> None:
            with suppress(DepthcueError):  # the engine may be gone, and that is reported elsewhere
                undo()

        self._undo.callback(attempt)

    def send_on_exit(self, *commands: str) -> None:
        self.on_exit(lambda: self.connection.ask_all(commands))

    def restore_moved_actors(self, commands: Sequence[str]) -> None:
        """On exit, put back each actor that these commands would move or turn."""
        for moved in dict.fromkeys(m[1] for text in commands if (m := _MOVES_AN_ACTOR.match(text))):
            numbers = decode_numbers(self.connection.ask("vget", moved), 3)
            self.send_on_exit(command("vset", moved, *numbers))

    def is_paused(self) -> bool:
        return self.connection.ask("vget", "/action/game/is_paused") == "true"

    def resume(self) -> None:
        """Unpause the game until we disconnect, because nothing loads while it is paused."""
        if self.is_paused():
            self.send_on_exit("vset /action/game/pause")
            self.connection.ask("vset", "/action/game/resume")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pause the game for a block. Commands run in order, so we need not wait for replies."""
        self.connection.send(["vset /action/game/pause"])
        try:
            yield
        finally:
            with suppress(DepthcueError):
                self.connection.send(["vset /action/game/resume"])

    def actors(self) -> list[str]:
        return self.connection.ask("vget", "/objects").split()

    def classes(self, actors: Sequence[str]) -> dict[str, str]:
        """The class of each of those actors that still exists."""
        return self._ask_each(actors, "uclass_name")

    def boxes(self, actors: Sequence[str]) -> dict[str, Array]:
        """Return each existing actor's bounding box: its two corners as 2 x 3, in metres."""
        return {
            actor: np.reshape(decode_numbers(reply, 6), (2, 3)) / CENTIMETRES
            for actor, reply in self._ask_each(actors, "bounds").items()
        }

    def paint(self, colours: Mapping[str, Sequence[int]]) -> list[str]:
        """Set actors' RGB colours in the masks. Returns the actors that accepted one."""
        commands = [command("vset", f"/object/{a}/color", *rgb) for a, rgb in colours.items()]
        replies = self.connection.ask_all(commands, may_fail=True)
        return [actor for actor, reply in zip(colours, replies, strict=True) if reply == "ok"]

    def first_of_class(self, class_name: str) -> str:
        if class_name not in self._first_of_class:
            actors = self.actors()
            # Actors are mostly named for their class, which saves asking thousands.
            likely = [actor for actor in actors if actor.startswith(class_name.removesuffix("_C"))]
            for group in (likely, actors):
                for actor, found in self.classes(group).items():
                    if found == class_name:
                        return self._first_of_class.setdefault(class_name, actor)
            raise DepthcueError(
                f"The plan names {{{class_name}}}, but {self.level} has no actor of that class.",
                "Add one to the level, or write an actor's own name in that command.",
            )
        return self._first_of_class[class_name]

    def leave_mark(self, name: str) -> None:
        """Spawn a hidden actor with this name, which stays until the level is restarted."""
        if name not in self.actors():
            bury = command("vset", f"/object/{name}/location", 0, 0, _UNDERGROUND)
            self.connection.ask_all([f"vset /objects/spawn_cube {name}", bury], may_fail=True)

    def _ask_each(self, actors: Sequence[str], what: str) -> dict[str, str]:
        questions = [f"vget /object/{actor}/{what}" for actor in actors]
        replies = zip(actors, self.connection.ask_all(questions, may_fail=True), strict=True)
        return {actor: reply for actor, reply in replies if not reply.startswith("error")}
