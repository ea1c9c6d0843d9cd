import numpy as np

from showharness.train.inputs.augment import augment_picture


def test_an_augmented_picture_keeps_each_thing_near_its_place():
    """Mirrored or turned, it would make a label such as MV_LEFT untrue."""
    picture = np.zeros((100, 100, 3), np.uint8)
    picture[16:25, 36:45] = 255
    for seed in range(20):
        lit = augment_picture(picture, np.random.default_rng(seed))[..., 0] > 100
        assert np.abs(np.argwhere(lit).mean(axis=0) - (20, 40)).max() < 5
