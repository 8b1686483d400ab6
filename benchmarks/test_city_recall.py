"""Does the built-in city look like a street to a COCO detector?"""

import random
from collections import Counter

import numpy as np
import torch
from torchvision.ops import box_iou
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from depthcue.capture.city import City, View, Weather, render

DETECTOR = "facebook/detr-resnet-50"
COCO_NAMES = {"Car": "car", "Person": "person"}
NEARBY = 25.0  # metres
LEAST_SCORE, LEAST_OVERLAP, LEAST_VISIBLE = 0.7, 0.5, 0.5


def street_views(count, size):
    """At eye height, anywhere on the centre lines, facing any way."""
    chance = random.Random(0)
    for _ in range(count):
        spot = chance.sample([chance.randrange(7) * 8000, chance.uniform(0, 48000)], 2)
        yield View((*spot, 170), (0, chance.uniform(0, 360), 0), size)


def nearby_objects(city, view, picture):
    """The class and box of each nearby car and person that is at least half in sight."""
    for actor in np.unique(picture.instances[picture.depth < NEARBY]):
        if city.kinds[actor] in COCO_NAMES:
            mask = picture.instances == actor
            if mask.sum() >= LEAST_VISIBLE * unhidden_area(city, view, actor):
                rows, columns = np.nonzero(mask)
                box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                yield COCO_NAMES[city.kinds[actor]], box


def unhidden_area(city, view, actor):
    """Its pixels when it stands alone, in a frame twice as wide and high."""
    alone = city.without(set(range(len(city.kinds))) - {actor})
    fov = 2 * np.degrees(np.arctan(2 * np.tan(np.radians(view.fov / 2))))
    wide = View(view.location, view.rotation, view.size, fov)
    return 4 * (render(alone, wide, Weather(sun=(45, 0, 0))).instances == actor).sum()


def test_detector_recall(capsys):
    processor = AutoImageProcessor.from_pretrained(DETECTOR)
    detector = AutoModelForObjectDetection.from_pretrained(DETECTOR).eval()
    city, there, found = City(0), Counter(), Counter()
    for view in street_views(60, (480, 853)):
        picture = render(city, view, Weather())
        with torch.inference_mode():
            outputs = detector(**processor(picture.rgb, return_tensors="pt"))
        (seen,) = processor.post_process_object_detection(outputs, LEAST_SCORE, [view.size])
        unclaimed = [detector.config.id2label[label] for label in seen["labels"].tolist()]
        for name, box in nearby_objects(city, view, picture):
            there[name] += 1
            overlaps = box_iou(torch.tensor([box]).float(), seen["boxes"])[0]
            for index in overlaps.argsort(descending=True):
                if unclaimed[index] == name and overlaps[index] >= LEAST_OVERLAP:
                    found[name] += 1
                    unclaimed[index] = None
                    break
    with capsys.disabled():
        print(*(f"\n{name}: {found[name]} of {there[name]} found" for name in there))  # noqa: T201
    assert all(found[name] > there[name] / 2 for name in COCO_NAMES.values())
