import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dctn

from depthcue.core.images import read_rgb
from depthcue.datasets.fingerprints import (
    MAX_HAMMING_DISTANCE,
    find_duplicate,
    hamming_distance,
    image_fingerprint,
    mirror_fingerprints,
)


def test_it_is_the_signs_of_the_cosine_transform_within_the_margins():
    grey = np.random.default_rng(0).integers(0, 256, (100, 200), np.uint8)
    signs = dctn(grey[3:-3, 6:-6].astype(float))[1:17, 1:17] > 0
    assert np.array_equal(image_fingerprint(np.dstack([grey] * 3)), np.packbits(signs))


@given(st.integers(0, 10**6), st.sampled_from([0, MAX_HAMMING_DISTANCE, MAX_HAMMING_DISTANCE + 1]))
def test_the_search_finds_a_copy_wherever_its_bits_differ(seed, bits):
    random = np.random.default_rng(seed)
    known, asked = random.integers(0, 256, (2, 300, 32), np.uint8)
    known[:3], asked[:5] = 0, 0
    # Two in each band is the case that comes nearest to escaping.
    worst = (np.arange(bits) // 2 + seed) % 16 * 16 + np.arange(bits) % 2
    places = worst if seed % 3 else random.permutation(256)[:bits]
    asked[77] = known[200] ^ np.packbits(np.isin(np.arange(256), places))
    assert find_duplicate(known, asked) == ((200, 77) if bits <= MAX_HAMMING_DISTANCE else None)


@given(st.integers(17, 200), st.integers(17, 200))
def test_a_mirror_image_is_a_copy(height, width):
    images = np.random.default_rng([height, width]).integers(
        0, 256, (4, height, width, 3), np.uint8
    )
    images[0] = 0
    known = np.array([*map(image_fingerprint, images[:3])])
    asked = np.array([image_fingerprint(images[k, :, ::-1]) for k in (0, 3, 1)])
    assert hamming_distance(mirror_fingerprints(known[1]), asked[2]) <= 1  # by rounding
    assert find_duplicate(known, asked) == (1, 2)
    assert find_duplicate(known, asked[:2]) is None


def test_a_camera_that_stood_still_hides_no_copy():
    random = np.random.default_rng(0)
    known = random.integers(0, 256, (2, 32), np.uint8).repeat([20_000, 1], axis=0)
    asked = known[[0] * 50 + [-1]]
    asked[:50, 2:] = ~asked[:50, 2:]  # alike in the first band alone: a million candidates
    assert find_duplicate(known, asked) == (20_000, 50)


@pytest.mark.parametrize(
    "grey",
    [
        np.zeros((48, 64)),
        np.full((480, 640), 255),
        np.linspace(200, 90, 144)[:, None].repeat(256, 1),  # fog over a road
        np.random.default_rng(0).integers(0, 256, (6, 8)),
    ],
)
def test_blank_and_tiny_pictures_are_no_copies_of_each_other(grey):
    both = image_fingerprint(np.dstack([grey] * 3).astype(np.uint8))[None]
    assert find_duplicate(both, both) is None


def test_dark_rooms_within_nyus_white_border_are_no_copies_of_each_other():
    rooms = np.full((2, 480, 640, 3), 255, np.uint8)
    rooms[:, 7:-6, 7:-8] = np.random.default_rng(0).integers(0, 30, (2, 467, 625, 1))
    first, second = map(image_fingerprint, rooms)
    assert first.any() and hamming_distance(first, second) > 100  # 128 by chance


def test_two_importers_copies_of_nyu_are_known_and_its_split_raises_no_alarm(sample_data):
    def of(paths):
        return np.array([image_fingerprint(read_rgb(path)) for path in paths])

    originals = sorted(sample_data.glob("nyu/densedepth/nyu2_test/*_colors.png"))[::4]
    test, train = (sorted(sample_data.glob(f"nyu_unscaled/{k}/*/*.jpg")) for k in ("test", "train"))
    copies = [path for path in test if path.name[:5] in {each.name[:5] for each in originals}]
    assert hamming_distance(of(originals), of(copies)).max() <= MAX_HAMMING_DISTANCE
    assert find_duplicate(of(train[:60]), of(test[:60])) is None


def test_a_drive_a_second_later_is_no_copy_but_a_small_jpeg_is(sample_data):
    paths = sorted(sample_data.glob("kitti/raw_jpg/*/*/image_02/data/*.jpg"))[::10]
    pictures = [read_rgb(path) for path in paths]
    small = [cv2.imencode(".jpg", cv2.resize(each, (310, 94)), [1, 75])[1] for each in pictures]
    whole = np.array([image_fingerprint(each) for each in pictures])
    copies = np.array([image_fingerprint(cv2.imdecode(each, cv2.IMREAD_COLOR)) for each in small])
    assert hamming_distance(whole, copies).max() <= MAX_HAMMING_DISTANCE
    assert find_duplicate(whole[::2].copy(), whole[1::2].copy()) is None
