"""Stays at rest, made from a drive that never stands."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from proxirig.calibration.dataset import from_labelled_log
from proxirig.calibration.motion import Odometry
from proxirig.calibration.sensor_model.stays import stays_from_drive
from proxirig.calibration.sensor_model.timing import SensorTiming
from proxirig.files.logs import SensorLog
from tests.calibration.methods.reference import RANGER

SPEED, PERIOD, LAG = 0.1, 0.05, 0.4


def stays_of(change):
    """Of a drive away from a wall, with a sensor that reads metres and is late."""
    t = PERIOD * np.arange(300)
    truth = 0.3 + SPEED * t[:, None]
    dataset = from_labelled_log(RANGER, SensorLog(t, truth - SPEED * LAG, distances=truth))
    odometry = Odometry(period=PERIOD, reach=RANGER.reach, used=True, axle=None)
    late = SimpleNamespace(timing=SensorTiming(lag=LAG))
    return stays_from_drive(change(dataset), odometry, [late], 5000, np.random.default_rng(0))


def test_a_late_sensor_at_rest_reads_the_place_where_it_stands():
    log = stays_of(lambda dataset: dataset)
    errors = (log.readings - log.distances)[np.isfinite(log.distances)]
    assert np.abs(errors).max() < 1.01 * SPEED * PERIOD
    assert abs(errors.mean()) < 0.001
    assert not log.velocity.any()


def test_rows_that_are_held_out_give_no_label():
    log = stays_of(lambda dataset: replace(dataset, trusted=dataset.labels[:, 0] < 1))
    assert 0.95 < np.nanmax(log.distances) < 1


def test_rows_far_apart_in_time_make_no_stay():
    assert not stays_of(lambda d: replace(d, log=replace(d.log, t=100 * d.log.t)))
