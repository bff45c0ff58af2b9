"""The default method in the simulator, among obstacles that it has not seen."""

from dataclasses import replace

import numpy as np
import pytest

from proxirig.calibration.training import METHODS, train_each
from proxirig.progress import silent
from tests.calibration.methods import reference
from tests.calibration.methods.reference import assess, failing, harm_of_failure
from tests.support.drives import simulated_stays


@pytest.fixture(scope="module")
def models(square):
    """Trained in full."""
    trainings = train_each([square], dict.fromkeys(METHODS, silent))
    return {method: training.model for method, training in trainings.items()}


def mape(model, logs):
    return assess(model, logs).scores.mape


def test_it_halves_the_papers_error_with_dark_obstacles_and_changing_light(models, unseen):
    assert mape(models["memory"], unseen) < mape(models["paper"], unseen) / 2
    assert mape(models["memory"], unseen) < mape(models["snapshot"], unseen)
    assert mape(models["snapshot"], unseen) < mape(models["table"], unseen)


def test_its_intervals_are_honest_and_narrow(models, unseen):
    result = assess(models["memory"], unseen)
    assert 85 <= result.held <= 97
    assert result.width < 6


def test_it_uses_the_ambient_readings(models, unseen):
    unlit = [replace(log, ambient=None) for log in unseen]
    assert mape(models["memory"], unseen) < 0.9 * mape(models["memory"], unlit)


@pytest.mark.parametrize(
    "spoil", [reference.half_rate, reference.twice_polled, reference.with_gaps]
)
def test_another_rate_or_a_gap_is_no_worse_than_having_no_memory(models, unseen, spoil):
    logs = [spoil(log) for log in unseen]
    assert mape(models["memory"], logs) <= mape(models["snapshot"], logs)


@pytest.mark.parametrize("switched_off_for", [0, 60])
def test_a_second_after_it_is_put_down_before_a_wall_it_beats_the_table(models, switched_off_for):
    log = simulated_stays(places=20, seconds=2)
    stay, row = np.divmod(np.arange(len(log.t)), 40)
    log = replace(log, t=log.t + switched_off_for * stay)
    ours, table = (assess(models[one], [log], row >= 20).scores for one in ("memory", "table"))
    assert ours.mape < table.mape


def test_working_sensors_are_not_blamed(models, unseen):
    assert np.mean([models["memory"].run(log).faulty for log in unseen]) < 0.002


def on_a_wide_floor(log):
    """Each infrared sensor sees nothing, and no sonar hears an echo."""
    readings = np.full_like(log.readings, 1000)
    for sensor in range(8):
        blank = log.readings[log.distances[:, sensor] >= 0.4, sensor]
        readings[:, sensor] = np.resize(blank[blank < np.quantile(blank, 0.8)], len(readings))
    return replace(log, readings=readings, ambient=None)


def test_on_a_wide_floor_silent_sonars_are_not_blamed_and_nothing_is_imagined(models, unseen):
    estimate = models["memory"].run(on_a_wide_floor(unseen[0]))
    assert not estimate.faulty[:, 8:].any()
    assert (estimate.distance < 0.25).mean() < 0.02


@pytest.mark.parametrize("sensor", range(8))
def test_a_thing_that_is_suddenly_a_fingers_width_away_is_seen_at_once(models, unseen, sensor):
    log = on_a_wide_floor(reference.rows(unseen[0], slice(600)))
    log.readings[20::20, sensor] = 1020
    estimate = models["memory"].run(log)
    assert estimate.distance[20::20, sensor].max() < 0.1
    assert (estimate.low <= estimate.distance).all()


@pytest.mark.parametrize("how", ["dead", "stuck", "NaN"])
@pytest.mark.parametrize("sensor", [0, 2, 5])
def test_failed_infrared_is_named_and_spares_the_other_rays(models, unseen, sensor, how):
    named, wider, worse = harm_of_failure(models["memory"], unseen[0], sensor, how)
    assert named > 0.97
    assert wider > 2
    assert worse < 1.2


@pytest.mark.parametrize("code", [np.nan, 2000, 57])
def test_a_failed_sonar_is_named_and_widens_its_ray(models, unseen, code):
    readings = unseen[0].readings.copy()
    readings[100:, 8] = code
    sound, spoilt = (
        models["memory"].run(x) for x in (unseen[0], replace(unseen[0], readings=readings))
    )
    assert spoilt.faulty[300:, 8].all()
    assert (spoilt.high - spoilt.low)[300:, 0].mean() > 1.2 * (sound.high - sound.low)[
        300:, 0
    ].mean()


@pytest.mark.parametrize("method", METHODS)
def test_a_blind_ray_is_never_confident_free_space_and_recovers(models, unseen, method):
    log = failing(unseen[0], 4, "dead")
    log.readings[200:] = unseen[0].readings[200:]
    estimate = models[method].run(log)
    assert (estimate.low[100:200, 4] == 0).all()
    assert not estimate.faulty[200:300, 4].any()


@pytest.mark.parametrize("method", METHODS)
def test_the_low_end_can_be_braked_by_among_dark_obstacles(models, unseen, method):
    assert assess(models[method], unseen).too_near <= 7


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("sensors", "scale"),
    [(slice(8), 4), (slice(8), 0.25), (slice(8), 3.3 / 1023), (slice(8, 13), 58)],
)
def test_another_scale_is_named_and_never_confident(models, unseen, method, sensors, scale):
    readings = unseen[0].readings.copy()
    readings[:, sensors] *= scale
    if scale == 58:  # microseconds for centimetres; zero, for too near, is the same in both
        readings[:, sensors] = np.maximum(readings[:, sensors], 25 * scale)
    estimate = models[method].run(replace(unseen[0], readings=readings))
    assert estimate.faulty[10:, sensors].mean() > 0.95
    assert (estimate.low[10:, 0] == 0).mean() > 0.9
    assert (estimate.high[10:, 0] == 0.4).mean() > 0.9
