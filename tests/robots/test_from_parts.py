"""Robots that are built from hobby parts."""

import pytest
from msgspec.structs import replace

from proxirig.calibration.training import train
from proxirig.world.margins import KEEP_OFF, planning_radius
from proxirig.world.robot import Sensor, load_robot
from proxirig_services.setup.pens import pen_for
from proxirig_services.trials.calibration import drive_the_square
from proxirig_services.trials.run import TrialConfig, drive


def test_sonars_and_time_of_flight_sensors_are_calibrated_and_driven_by(data):
    robot = load_robot(data / "cases" / "tof_robot.toml")
    dataset = drive_the_square(robot, seed=0)
    assert dataset.labels[dataset.trusted].min(axis=0).max() < 0.1 * robot.reach
    model = train([dataset], "default", 0, lambda *_: None).model
    run = drive(TrialConfig(robot, model.content), replace(pen_for(robot), goal=(-0.7, 0.6)))
    assert run.outcome == "reached"


def test_obstacles_are_kept_out_of_a_sharps_fold_back(khepera):
    def radius_with(part, position=None):
        sharp = Sensor(name="sharp", part=part, angle_deg=0, position=position)
        return planning_radius(replace(khepera, sensors=(*khepera.sensors, sharp)))

    assert KEEP_OFF * radius_with("gp2y0a02") == pytest.approx(0.07 + 0.15)
    assert radius_with("gp2y0a21", (0, 0)) == planning_radius(khepera) == 0.07


def test_a_small_robot_keeps_as_far_from_a_dark_wall_as_a_large_one_with_its_sensors(khepera):
    gaps = [KEEP_OFF * planning_radius(replace(khepera, radius=r)) - r for r in (0.03, 0.07)]
    assert gaps == pytest.approx([0.031, 0.031], abs=0.001)
