"""The colour of each visible point: texture, sun, sky, lamps, reflections and fog.

The kernel's helpers stay in this file, which is the one that numba's cache watches.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from .geometry import NO_TEXTURE, OWN_COLOUR, STAINS, Geometry
from .ground import LAMP_CELL, SHADE_CELL, START, GroundMaps
from .jit import Vector, add, affine, dot, inline, kernel, mix, multiply, place, scale, unit, vector
from .raster import ACTOR_SHIFT, FACE_MASK, NOTHING, Visible
from .shadows import ShadowMap
from .textures import FULL, SIDE
from .weather import Light

Record = Any  # one element of a structured array
Texel = tuple[float, float, float, float]  # the weights of colour, accent, white and glass

_GLASS = (0.02, 0.026, 0.032)
_LAMP = (1.0, 0.68, 0.36)
_WARM_ROOM, _COOL_ROOM = (1.0, 0.6, 0.24), (0.7, 0.78, 0.75)
_STAIN_TILE = 23.0  # metres


class Stage(NamedTuple):
    """Everything that `shade` needs to know about the scene."""

    geometry: Geometry
    actors: Array
    ground: GroundMaps
    light: Light
    fine_shadows: ShadowMap
    coarse_shadows: ShadowMap
    eye: Array


class Surface(NamedTuple):
    albedo: Vector
    normal: Vector
    gloss: float
    glow: Vector


@kernel
def shade(
    stage: Stage, rays: Array, visible: Visible, wanted: Array, rows: Array, image: Array
) -> None:
    """Write the colour of each `wanted` pixel in these `rows` into `image`."""
    light, eye = stage.light, vector(stage.eye)
    per_column, per_row, first_ray = vector(rays[:, 0]), vector(rays[:, 1]), vector(rays[:, 2])
    for row in rows:
        for column in range(image.shape[1]):
            if not wanted[row, column]:
                continue
            ray = add(add(first_ray, per_row, 1.0 * row), per_column, 1.0 * column)
            length = math.sqrt(dot(ray, ray))
            heading = scale(ray, 1.0 / length)
            seen = visible.surfaces[row, column]
            if seen == NOTHING:
                colour = _dome(light.sky, heading)
                thickness = light.sky_extinction / max(heading[2], 0.01)
            else:
                depth = 1.0 / visible.nearness[row, column]
                point = add(eye, ray, depth)
                steps = scale(per_column, depth), scale(per_row, depth)
                surface = _surface(stage, seen, point, heading, steps)
                colour = _lit(stage, surface, point, heading)
                thickness = light.extinction * depth * length
            colour = mix(light.haze, colour, _transmitted(thickness))
            image[row, column, 0] = _tone_map(colour[0])
            image[row, column, 1] = _tone_map(colour[1])
            image[row, column, 2] = _tone_map(colour[2])


@inline
def _surface(
    stage: Stage, seen: int, point: Vector, heading: Vector, steps: tuple[Vector, Vector]
) -> Surface:
    """Look up a point's material. `steps` are the world offsets to the next column and row."""
    geometry = stage.geometry
    actor, face = stage.actors[seen >> ACTOR_SHIFT], geometry.faces[seen & FACE_MASK]
    material = geometry.materials[face.material]
    local = place(actor.to_model, point)
    normal = unit(_to_world(actor, place(face.normal, local)))
    own = material.paint == OWN_COLOUR
    albedo = vector(material.colour) if own else vector(actor.paints[material.paint])
    glow = scale(albedo, material.glow * stage.light.lamps)
    if material.texture == NO_TEXTURE:
        return Surface(albedo, normal, material.gloss, glow)

    flat = _to_world(actor, vector(face.flat_normal))
    slide = scale(heading, -1.0 / min(dot(flat, heading), -1e-9))  # back onto the face
    across = add(steps[0], slide, dot(flat, steps[0]))
    down = add(steps[1], slide, dot(flat, steps[1]))
    u_axis, v_axis = _to_world(actor, vector(face.uv[0])), _to_world(actor, vector(face.uv[1]))
    u, v = affine(face.uv[0], local), affine(face.uv[1], local)
    u_span, v_span = _span(u_axis, across, down), _span(v_axis, across, down)
    texel = _sample(geometry.textures[material.texture], u, v, u_span, v_span)
    albedo = add(scale(albedo, texel[0]), vector(actor.paints[1]), texel[1])
    albedo = add(albedo, (1.0, 0.98, 0.94), texel[2])

    if material.grime > 0:
        u_axis, v_axis = scale(unit(u_axis), 1 / _STAIN_TILE), scale(unit(v_axis), 1 / _STAIN_TILE)
        u_span, v_span = _span(u_axis, across, down), _span(v_axis, across, down)
        stains = geometry.textures[STAINS]
        stain = _sample(stains, dot(u_axis, point), dot(v_axis, point), u_span, v_span)[0]
        albedo = scale(albedo, 1 + material.grime * (stain - 1))

    glass = texel[3]
    if glass > 0:
        room = _hash_random(seen >> ACTOR_SHIFT, math.floor(u), math.floor(v))
        above_hem = v - math.floor(v) - (0.35 + 0.9 * _next_random(room, 7))
        blind = min(max(above_hem / v_span + 0.5, 0.0), 1.0)
        albedo = add(albedo, _GLASS, glass * (0.3 + room + 6 * blind))
        if room < material.lit_windows:
            lamp = mix(_WARM_ROOM, _COOL_ROOM, _next_random(room, 31) ** 3)
            brightness = (0.15 + 0.7 * _next_random(room, 101)) * (1 - 0.4 * blind)
            glow = add(glow, lamp, brightness * glass * stage.light.lamps)
    return Surface(albedo, normal, material.gloss + 2.0 * glass, glow)


@inline
def _lit(stage: Stage, surface: Surface, point: Vector, heading: Vector) -> Vector:
    light, normal = stage.light, surface.normal
    openness = 0.8 + 0.2 * min(point[2] / 12, 1.0)  # streets see less of the sky than roofs do
    if point[2] < 0.7:
        shade = _on_map(stage.ground.shade, point, SHADE_CELL)
        openness *= 1 - shade * min(1.25 - point[2] / 0.56, 1.0)
    around = mix(light.from_below, light.from_above, 0.5 + 0.5 * normal[2])
    facing = dot(normal, light.to_sun)
    arriving = scale(around, openness * (1 + 0.2 * facing))

    sunlit = 0.0
    if facing > 0 and light.to_sun[2] > 0:
        sunlit = _sunlit(stage.fine_shadows, point, normal)
        if sunlit < 0:
            sunlit = abs(_sunlit(stage.coarse_shadows, point, normal))
        arriving = add(arriving, light.sun, sunlit * facing)
    if light.lamps > 0:
        pool = _on_map(stage.ground.lamplight, point, LAMP_CELL) / (1 + (point[2] / 6) ** 4)
        arriving = add(arriving, _LAMP, light.lamps * pool * openness * (1.1 + 0.5 * normal[2]))

    colour = multiply(surface.albedo, arriving)
    if surface.gloss > 0:
        head_on = min(abs(dot(normal, heading)), 1.0)
        mirrored = add(heading, normal, 2 * head_on)
        fresnel = min(surface.gloss * (0.06 + 0.3 * (1 - head_on) ** 4), 0.7)
        colour = mix(colour, _dome(light.surroundings, mirrored), fresnel)
        glint = max(dot(mirrored, light.to_sun), 0.0) ** 64
        colour = add(colour, light.sun, 0.4 * sunlit * glint * surface.gloss)
    return add(colour, surface.glow, 1.0)


@inline
def _to_world(actor: Record, gradient: Vector) -> Vector:
    """A normal or another gradient, from the model's axes to the world's."""
    rows = actor.to_model
    turned = add(scale(vector(rows[0]), gradient[0]), vector(rows[1]), gradient[1])
    return add(turned, vector(rows[2]), gradient[2])


@inline
def _span(axis: Vector, across: Vector, down: Vector) -> float:
    """How many tiles one pixel covers along an axis of a texture."""
    return max(abs(dot(axis, across)), abs(dot(axis, down)))


@inline
def _texels(position: float, span: float) -> tuple[np.uint64, np.uint64, float]:
    """Along one axis of a ripmap: the two texels to blend, and the second one's share."""
    count = SIDE
    while count > 1 and count * span > 2:  # blending two texels then covers about a pixel
        count >>= 1
    exact = position * count - 0.5
    texel, start = math.floor(exact), 2 * (SIDE - count)
    first, second = start + (texel & count - 1), start + (texel + 1 & count - 1)
    return np.uint64(first), np.uint64(second), exact - texel


@inline
def _sample(ripmap: Array, u: float, v: float, u_span: float, v_span: float) -> Texel:
    left, right, x = _texels(u, u_span)
    low, high, y = _texels(v, v_span)
    corners = ripmap[low, left], ripmap[low, right], ripmap[high, left], ripmap[high, right]
    return (
        _bilinear(corners[0][0], corners[1][0], corners[2][0], corners[3][0], x, y) / FULL,
        _bilinear(corners[0][1], corners[1][1], corners[2][1], corners[3][1], x, y) / FULL,
        _bilinear(corners[0][2], corners[1][2], corners[2][2], corners[3][2], x, y) / FULL,
        _bilinear(corners[0][3], corners[1][3], corners[2][3], corners[3][3], x, y) / FULL,
    )


@inline
def _bilinear(a: float, b: float, c: float, d: float, x: float, y: float) -> float:
    return a * ((1 - x) * (1 - y)) + b * (x * (1 - y)) + c * ((1 - x) * y) + d * (x * y)


@inline
def _cell(position: float, count: int) -> tuple[int, float]:
    """The first of the two cells to blend in a map that does not repeat, and the other's share."""
    position = min(position, count - 1.001) if position > 0 else 0.0
    return int(position), position - int(position)


@inline
def _on_map(cells: Array, point: Vector, cell: float) -> float:
    i, x = _cell((point[0] - START) / cell, len(cells))
    j, y = _cell((point[1] - START) / cell, len(cells))
    return _bilinear(cells[j, i], cells[j, i + 1], cells[j + 1, i], cells[j + 1, i + 1], x, y) / 255


@inline
def _dome(dome: Array, heading: Vector) -> Vector:
    middle = (len(dome) - 1) / 2
    reach = middle / math.sqrt(2.0001 + 2 * heading[2])
    i, x = _cell(middle + heading[0] * reach, len(dome))
    j, y = _cell(middle + heading[1] * reach, len(dome))
    low = mix(vector(dome[j, i]), vector(dome[j, i + 1]), x)
    return mix(low, mix(vector(dome[j + 1, i]), vector(dome[j + 1, i + 1]), x), y)


@inline
def _sunlit(shadows: ShadowMap, point: Vector, normal: Vector) -> float:
    """The share of the sun that reaches a point, or -1 off the map."""
    lifted = add(point, normal, 1.5 * shadows.texel)  # or the surface would shade itself
    column, row, near = place(shadows.projection, lifted)
    first = shadows.nearness
    if min(column, row) < 0 or max(column, row) > len(first) - 1:
        return -1.0
    (i, x), (j, y) = _cell(column, len(first)), _cell(row, len(first))
    a, b, c, d = first[j, i], first[j, i + 1], first[j + 1, i], first[j + 1, i + 1]
    return _bilinear(a < near, b < near, c < near, d < near, x, y)


@inline
def _hash_random(actor: int, column: int, row: int) -> float:
    """A repeatable random number from 0 to 1, for one tile of one actor."""
    mixed = (actor * 73856093 ^ column * 19349663 ^ row * 83492791) & 0xFFFFFFF
    return ((mixed ^ mixed >> 13) * 1274126177 >> 12 & 0xFFFF) / 0x10000


@inline
def _next_random(chance: float, salt: int) -> float:
    return chance * salt - math.floor(chance * salt)


@inline
def _transmitted(thickness: float) -> float:
    """exp(-thickness), to within 0.01, at a fraction of its cost."""
    return 1 / (1 + thickness / 4 + thickness * thickness / 32) ** 4


@inline
def _tone_map(radiance: float) -> int:
    """A display value, with a shoulder so that highlights keep their colour."""
    return int(min(math.sqrt(max(radiance, 0.0) / (0.72 + 0.62 * radiance)), 1.0) * 255 + 0.5)
