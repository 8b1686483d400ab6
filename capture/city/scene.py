"""The city as a list of actors, each of which is a model with a position and colours."""

import copy
from collections.abc import Collection
from functools import cache, lru_cache

import numpy as np

from ...core.arrays import Array
from .geometry import Geometry, pack
from .ground import ground_maps
from .jit import Vector
from .meshes import Material, Mesh
from .placement import Placement
from .streets.layout import lay_out
from .view import axes

ACTOR = np.dtype(
    [
        ("model", "i8"),
        ("to_world", "f8", (4, 4)),
        ("to_model", "f8", (4, 4)),
        ("paints", "f8", (4, 3)),
    ]
)


class City:
    """A procedural city, generated from a seed. Lengths are in metres, on Unreal's axes.

    An actor's number never changes, and indexes the attributes.

    Attributes:
        kinds: Each actor's class, such as "Car".
        present: One boolean per actor, false once it has been removed.
        bounds: The low and high corners of each actor's bounding box, as actors x 2 x 3.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.edits = 0  # counts the changes, so that caches know when they are stale
        placements, self._models, self.geometry = _build(seed)
        self.placements = list(placements)
        self.kinds = [placed.mesh.kind for placed in self.placements]
        self.present = np.ones(len(self.placements), bool)
        self.actors, self.bounds = self._pose(self.placements)  # bounds: low and high corners
        self.ground = ground_maps(self.placements, self.bounds)
        self._edited()

    def dimensions(self, actor: int) -> Array:
        """Length, width and height in metres, along the actor's own axes."""
        low, high = self.geometry.models["box"][self.actors["model"][actor]]
        return np.asarray((high - low) * self.placements[actor].scale)

    def enclosing(self, point: Array) -> int | None:
        """Return the building or cube that a point is inside, if there is one."""
        near = np.square(self.centres - point[:, None]).sum(axis=0) < np.square(self.radii)
        for actor in np.flatnonzero(near & self.present):
            low, high = self.geometry.models["solid"][self.actors["model"][actor]]
            local = self.actors["to_model"][actor][:3] @ (*point, 1)
            if (low < local).all() and (local < high).all():
                return int(actor)
        return None

    def move(self, actor: int, location: Vector, rotation: Vector) -> None:
        placed = self.placements[actor]._replace(location=location, rotation=rotation)
        self.placements[actor] = placed
        (self.actors[actor],), (self.bounds[actor],) = self._pose([placed])
        self._edited()

    def remove(self, actor: int) -> None:
        self.present[actor] = False
        self._edited()

    def add_cube(self) -> int:
        """Put a cube of one metre around the origin, and return its number."""
        self.placements.append(Placement(_cube(), (0.0, 0.0, 0.0)))
        self.kinds.append(_cube().kind)
        actors, bounds = self._pose(self.placements[-1:])
        self.actors = np.concatenate([self.actors, actors])
        self.bounds = np.concatenate([self.bounds, bounds])
        self.present = np.append(self.present, True)
        self._edited()
        return len(self.placements) - 1

    def without(self, actors: Collection[int]) -> City:
        """Return a copy without these actors. It shares its arrays, so it must not be edited."""
        twin = copy.copy(self)
        twin.present = self.present.copy()
        twin.present[list(actors)] = False
        return twin

    def _pose(self, placements: list[Placement]) -> tuple[Array, Array]:
        meshes, locations, rotations, scales, paints = zip(*placements, strict=True)
        actors = np.zeros(len(placements), ACTOR)
        actors["model"] = [self._models[mesh] for mesh in meshes]
        actors["paints"] = np.square(paints)
        linear = axes(np.array(rotations)) * np.array(scales)[:, None]
        actors["to_world"][:, :3] = np.dstack([linear, locations])
        actors["to_world"][:, 3, 3] = 1
        actors["to_model"] = np.linalg.inv(actors["to_world"])
        low, high = self.geometry.models["box"][actors["model"]].swapaxes(0, 1)
        centres = np.einsum("nij,nj->ni", linear, (low + high) / 2) + locations
        reach = np.einsum("nij,nj->ni", np.abs(linear), (high - low) / 2)
        return actors, np.stack([centres - reach, centres + reach], axis=1)

    def _edited(self) -> None:
        self.edits += 1
        self.centres = np.ascontiguousarray(self.bounds.mean(axis=1).T)  # 3 x actors
        self.radii = np.linalg.norm(self.bounds[:, 1] - self.bounds[:, 0], axis=1) / 2


@lru_cache(maxsize=2)
def _build(seed: int) -> tuple[list[Placement], dict[Mesh, int], Geometry]:
    """Generate the parts that all cities of one seed share, and never change."""
    placements = lay_out(seed)
    meshes = list(dict.fromkeys([_cube(), *(placed.mesh for placed in placements)]))
    return placements, {mesh: model for model, mesh in enumerate(meshes)}, pack(meshes)


@cache
def _cube() -> Mesh:
    corners = (-0.5, -0.5, -0.5), (0.5, 0.5, 0.5)
    cube = Mesh("StaticMeshActor", solid=corners)
    cube.box(*corners, Material((0.8, 0.8, 0.8)))
    return cube
