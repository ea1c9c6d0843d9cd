import numpy as np
import pytest

from showharness.train.inputs.augment import BACKGROUND_CHANCE, augment_picture, background_colour


def variants(height, width, count):
    """Augment a red square on a grey table."""
    picture = np.full((height, width, 3), 150, np.uint8)
    picture[16:25, 36:45] = (220, 0, 0)
    table = background_colour([picture])
    return [augment_picture(picture, table, np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize("shape", [(100, 100), (56, 100)])
def test_an_augmented_picture_keeps_each_thing_near_its_place_and_in_its_colour(shape):
    """Mirrored or turned far, it would make a label such as MV_LEFT untrue."""
    for variant in variants(*shape, 20):
        assert variant.shape == (*shape, 3)
        red = (variant[..., 0] > 100) & (variant[..., 1:].max(axis=2) < 25)
        assert red.sum() > 40
        assert np.abs(np.argwhere(red).mean(axis=0) - (20, 40)).max() < 7


def test_the_table_gets_a_pattern_in_some_variants_and_stays_plain_in_the_others():
    patterned = [np.ptp(variant[50:, :, 0]) > 0 for variant in variants(100, 100, 100)]
    assert np.mean(patterned) == pytest.approx(BACKGROUND_CHANCE, abs=0.15)


def test_a_plate_that_fills_one_picture_of_an_episode_is_not_painted_over():
    table, plate = (np.full((32, 32, 3), grey, np.uint8) for grey in (150, 250))
    background = background_colour([table, table, plate])
    for seed in range(20):
        assert np.ptp(augment_picture(plate, background, np.random.default_rng(seed))[..., 0]) == 0
