from .meshes import Material, Mesh
from .placement import Placement, BLOCK, STREETS, painted
from .textures import rough
import random


def lay_out(seed: int) -> list[Placement]:
    r = random.Random(seed)
    ground = Mesh("Road")
    ground.floor((-3000, -3000, 0), (3000, 3000, 0), Material((0.4, 0.4, 0.4), rough(0.2), (4, 4), grime=1))
    house = Mesh("Building", solid=((0, 0, 0), (1, 1, 1)))
    house.box((0, 0, 0), (1, 1, 1), Material(texture=rough(0.3), tile=(0.3, 0.3)))
    car = Mesh("Car")
    car.box((-2, -0.9, 0), (2, 0.9, 1.5), Material())
    out = [Placement(ground, (0.0, 0.0, 0.0))]
    for i in STREETS[:-1]:
        for j in STREETS[:-1]:
            for a in range(3):
                for b in range(3):
                    paint = painted((r.random(), r.random(), r.random()))
                    out.append(Placement(house, (i * BLOCK + 10 + 20 * a, j * BLOCK + 10 + 20 * b, 0), scale=(19.0, 19.0, r.uniform(8, 30)), paints=paint))
                out.append(Placement(car, (i * BLOCK + 15 + 20 * a, j * BLOCK + r.choice([-4, 4]), 0), paints=paint))
                out.append(Placement(car, (i * BLOCK + r.choice([-4, 4]), j * BLOCK + 15 + 20 * a, 0), (0, 90, 0), paints=paint))
    return out
