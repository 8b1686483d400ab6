import blur_detector
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.images import read_rgb
from depthcue.cues.blur import Blur

pytestmark = pytest.mark.filterwarnings("ignore:::blur_detector", "ignore:Possible precision loss")


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def correlation_with_peer(rgb):
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    expected = blur_detector.detectBlur(grey, scale_start=2, show_progress=False)
    return np.corrcoef(Blur()(rgb).ravel(), expected.ravel())[0, 1]


@pytest.mark.parametrize(
    "pattern",
    [
        "kitti/raw/*/*0048_sync/image_02/data/*.png",
        "kitti/raw_jpg/*/*/image_03/data/*.jpg",
        "nyu/densedepth/nyu2_test/*colors.png",
        "vkitti2/*/*/frames/rgb/*/*.jpg",
    ],
)
def test_agrees_with_the_peer_on_real_frames(sample_data, pattern):
    assert correlation_with_peer(read_rgb(max(sample_data.glob(pattern)))) > 0.99


def test_agrees_with_the_peer_on_a_texture_that_goes_out_of_focus():
    sharp = noise(144, 256)
    focus = np.linspace(0, 1, 256)[:, None]
    rgb = focus * sharp + (1 - focus) * cv2.GaussianBlur(sharp, (0, 0), 3)
    assert correlation_with_peer(rgb.astype(np.uint8)) > 0.99


def test_the_more_blurred_a_band_the_lower_its_value():
    bands = [cv2.GaussianBlur(noise(100, 120), (0, 0), sigma) for sigma in (0.3, 0.8, 1.5, 4)]
    means = Blur()(np.vstack(bands)).reshape(4, -1).mean(axis=1)
    assert (np.diff(means) < 0).all()
    assert means[0] > 10 * means[-1]


@pytest.mark.parametrize("level", [0, 100, 255])
def test_a_flat_frame_has_no_sharpness(level):
    assert not Blur()(np.full((50, 70, 3), level, np.uint8)).any()


def test_is_stored_as_bytes_at_a_quarter_of_the_resolution():
    (stored,) = Blur().encode(noise(375, 1242)).values()
    assert (stored.shape, stored.dtype, stored.max()) == ((94, 311), np.uint8, 255)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(0, 99))
def test_any_size_gives_the_same_values_in_range_every_time(height, width, seed):
    rgb = noise(height, width, seed)
    sharpness = Blur()(rgb)
    assert (sharpness.shape, sharpness.dtype) == ((height, width, 1), np.float32)
    assert ((sharpness >= 0) & (sharpness <= 1)).all()
    assert np.array_equal(sharpness, Blur()(rgb))
