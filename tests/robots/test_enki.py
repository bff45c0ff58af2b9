"""Robots in Enki. Whole trials there are a benchmark."""

import pytest

from proxirig.bus.messages import Truth, Wheels
from proxirig.bus.stepped import SteppedRunner
from proxirig.rig.config import Rig, RigFile
from proxirig.world.arena import Arena, box
from proxirig.world.robot import load_robot
from tests.support.enki import EnkiService, drive_in_pen


@pytest.mark.parametrize(
    ("name", "speed", "extent"),
    [("epuck", 0.05, 0.037), ("thymio", 0.05, 0.08), ("thymio", -0.05, 0.03)],
)
def test_a_contact_is_judged_by_the_bodys_true_shape(name, speed, extent):
    rig = Rig(file=RigFile(), robot=load_robot(name), arena=Arena(walls=box(0.3, 0.3)))
    runner = SteppedRunner([EnkiService(rig)])
    truths = runner.watch(Truth)
    runner.send(Wheels(t=0.0, left=speed, right=speed))
    runner.run(4.0, until=lambda: truths and truths[-1].contacts)
    assert truths[-1].contacts
    assert 0.15 - abs(truths[-1].x) == pytest.approx(extent, abs=0.002)


def test_noise_in_a_faint_reading_does_not_end_the_approach_to_a_wall():
    dataset, truths = drive_in_pen(load_robot("epuck"), Arena(walls=box(0.35, 0.3)), 0, 90.0)
    assert dataset.labels[dataset.trusted].min() < 0.03
    assert not truths[-1].contacts
