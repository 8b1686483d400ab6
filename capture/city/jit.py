"""Typed wrappers for numba, and the vector arithmetic that kernels share.

Kernels allocate nothing, so reference counting is off (`_nrt`): threads would fight over the
counts of the arrays that they share. numba's cache watches only a kernel's own file, so delete
`__pycache__` after changing this one, or a constant that a kernel imports.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numba

from ...core.arrays import Array

Vector = tuple[float, float, float]

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"arcp", "contract", "nsz"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


@inline
def vector(array: Array) -> Vector:
    return 1.0 * array[0], 1.0 * array[1], 1.0 * array[2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def add(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times


@inline
def multiply(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def mix(a: Vector, b: Vector, share_of_b: float) -> Vector:
    return add(scale(a, 1.0 - share_of_b), b, share_of_b)


@inline
def unit(a: Vector) -> Vector:
    return scale(a, 1.0 / math.sqrt(dot(a, a) + 1e-30))


@inline
def affine(row: Array, point: Vector) -> float:
    """One row of a matrix with four columns, applied to a point."""
    return float(dot(vector(row), point) + row[3])


@inline
def place(matrix: Array, point: Vector) -> Vector:
    """The first three rows of a matrix with four columns, applied to a point."""
    return affine(matrix[0], point), affine(matrix[1], point), affine(matrix[2], point)
