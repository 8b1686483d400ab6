"""Packing meshes into the flat arrays that the numba kernels read."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from .meshes import Material, Mesh, Paint, normalised
from .textures import stains

STAINS, NO_TEXTURE, OWN_COLOUR = 0, -1, -1

MODEL = np.dtype(
    [("vertices", "i8", 2), ("triangles", "i8", 2), ("box", "f8", (2, 3)), ("solid", "f8", (2, 3))]
)
FACE = np.dtype(
    [
        ("flat_normal", "f4", 3),
        ("material", "i4"),
        ("normal", "f4", (3, 4)),  # from a point of the model to the smoothed normal there
        ("uv", "f4", (2, 4)),  # from a point of the model to tiles of the texture
    ]
)
MATERIAL = np.dtype(
    [("colour", "f8", 3), ("paint", "i8"), ("texture", "i8")]
    + [(name, "f8") for name in ("gloss", "glow", "lit_windows", "grime")]
)


class Geometry(NamedTuple):
    models: Array  # of MODEL
    vertices: Array
    triangles: Array  # three vertices each, counted from the model's first
    faces: Array  # of FACE, one per triangle
    materials: Array  # of MATERIAL
    textures: Array


def pack(meshes: list[Mesh]) -> Geometry:
    vertices = [np.concatenate(mesh.vertices) for mesh in meshes]
    triangles = [np.concatenate(mesh.triangles) for mesh in meshes]
    models = np.zeros(len(meshes), MODEL)
    models["vertices"], models["triangles"] = _spans(vertices), _spans(triangles)
    models["box"] = [(points.min(axis=0), points.max(axis=0)) for points in vertices]
    models["solid"] = [mesh.solid or np.zeros((2, 3)) for mesh in meshes]

    used = [material for mesh in meshes for material in mesh.materials]
    _, first_use, chosen = np.unique([id(m) for m in used], return_index=True, return_inverse=True)
    materials = [used[index] for index in first_use]
    textures = list(dict.fromkeys([stains(), *(m.texture for m in materials if m.texture)]))
    records = [
        _record(m, textures.index(m.texture) if m.texture else NO_TEXTURE) for m in materials
    ]

    all_vertices, all_triangles = np.concatenate(vertices), np.concatenate(triangles)
    offsets = np.repeat(models["vertices"][:, 0], [len(part) for part in triangles])
    smooth = np.concatenate([mesh.smooth for mesh in meshes])
    faces = np.zeros(len(used), FACE)
    faces["material"] = chosen
    faces["flat_normal"], faces["normal"] = _normals(
        all_vertices, all_triangles + offsets[:, None], smooth
    )
    tiles, origins = np.array([m.tile for m in materials]), np.array([m.origin for m in materials])
    faces["uv"] = _texture_maps(faces["flat_normal"], tiles[chosen], origins[chosen])
    return Geometry(
        models,
        all_vertices,
        all_triangles.astype(np.uint16),
        faces,
        np.array(records, MATERIAL),
        np.stack([texture.ripmap for texture in textures]),
    )


def _spans(parts: list[Array]) -> Array:
    ends = np.cumsum([0] + [len(part) for part in parts])
    return np.stack([ends[:-1], ends[1:]], axis=1)


def _record(material: Material, texture: int) -> tuple[object, ...]:
    finish = material.gloss, material.glow, material.lit_windows, material.grime
    if isinstance(material.colour, Paint):
        return (0, 0, 0), material.colour, texture, *finish
    return np.square(material.colour), OWN_COLOUR, texture, *finish


def _normals(vertices: Array, triangles: Array, smooth: Array) -> tuple[Array, Array]:
    corners = vertices[triangles]
    edges = corners[:, 1:] - corners[:, :1]
    areas = np.cross(edges[:, 0], edges[:, 1])
    flat = normalised(areas)
    shared = np.zeros_like(vertices)
    np.add.at(shared, triangles[smooth], areas[smooth, None])
    at_corners = np.where(smooth[:, None, None], normalised(shared)[triangles], flat[:, None])

    # How fast the weights of corners b and c grow along each axis.
    weights = np.cross(edges[:, ::-1], flat[:, None]) * [[1], [-1]]
    weights /= np.linalg.norm(areas, axis=1)[:, None, None] + 1e-30
    slope = (at_corners[:, 1:] - at_corners[:, :1]).swapaxes(1, 2) @ weights
    return flat, np.dstack([slope, at_corners[:, 0, :, None] - slope @ corners[:, 0, :, None]])


def _texture_maps(normals: Array, tiles: Array, origins: Array) -> Array:
    """Walls run left to right as seen from outside, and upwards; floors along X, and along Y."""
    axis = np.abs(normals).argmax(axis=1)
    maps = np.array([[(0, -1, 0), (0, 0, 1)], [(1, 0, 0), (0, 0, 1)], [(1, 0, 0), (0, 1, 0)]])
    slope = maps[axis] / tiles[:, :, None]
    slope[:, 0] *= np.sign(np.take_along_axis(normals, axis[:, None], axis=1))
    return np.dstack([slope, -slope @ origins[:, :, None]])
