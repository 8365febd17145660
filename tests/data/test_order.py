import numpy as np
import pytest

from vitlt.data.order import Order

LABELS = np.repeat([0, 1, 2], [900, 90, 10])


def epoch(order, number, power=1.0):
    steps = order.steps_per_epoch
    return np.concatenate([order.rows(step, power) for step in range(number * steps, (number + 1) * steps)])


def test_an_epoch_has_every_image_and_a_new_order():
    order = Order(LABELS, 128, seed=0)
    assert order.steps_per_epoch == 8 and set(epoch(order, 0)) == set(range(1000))
    assert not np.array_equal(epoch(order, 0), epoch(order, 1))


def test_repeated_augmentation_shows_a_fresh_third_three_times_side_by_side():
    order = Order(LABELS, 128, seed=0, repeats=3, drop_last=True)
    first = epoch(order, 0).reshape(-1, 3)
    assert first.size == 768 and (first == first[:, :1]).all() and len(set(first[:, 0])) == 256
    assert set(first[:, 0]) != set(epoch(order, 1))


@pytest.mark.parametrize("power", [0.0, 0.5, 1.0])
def test_classes_are_drawn_in_proportion_to_a_power_of_their_size(power):
    drawn = LABELS[np.concatenate([epoch(Order(LABELS, 100, seed=0), number, power) for number in range(20)])]
    odds = np.array([900, 90, 10]) ** power
    assert np.bincount(drawn) / len(drawn) == pytest.approx(odds / odds.sum(), abs=0.01)


@pytest.mark.parametrize("passes,seen", [(0.5, {0, 1}), (2.5, {2, 3})])
def test_an_epoch_may_be_any_number_of_passes(passes, seen):
    order = Order(np.zeros(40, int), 10, 0, passes=passes)
    rows = np.concatenate([order.rows(step) for step in range(order.steps_per_epoch)])
    assert len(rows) == 40 * passes and set(np.bincount(rows, minlength=40)) == seen


@pytest.mark.parametrize("least,seen", [(30, {1}), (100, {2, 3})])
def test_an_epoch_of_too_few_images_goes_over_them_evenly_again(least, seen):
    rows = epoch(Order(np.zeros(40, int), 10, 0, least_per_epoch=least), 1)
    assert len(rows) == max(40, least) and set(np.bincount(rows)) == seen
