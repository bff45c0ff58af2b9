"""From an unknown robot to a goal reached, through each wire protocol."""

import math

import pytest
from msgspec import convert
from msgspec.structs import asdict

from proxirig.bus.messages import Notice, Ranges, Readings
from proxirig.bus.runtime.serving import build
from proxirig.bus.stepped import SteppedRunner
from proxirig.calibration.model import HELD_OUT
from proxirig.world.arena import Arena, box
from tests.support.emulators.drives import LockstepRig
from tests.support.emulators.robots import PROTOCOLS, Lockstep, SlowLockstep, emulated
from tests.support.quick import short_baseline

# The side of its square, the seconds of wandering, and the table's worst tolerable error in %.
JOBS = {"khepera4": (0.6, 20, 20), "epuck": (0.3, 25, 15), "srf02-trio": (1.3, 40, 30)}


@pytest.mark.parametrize(
    ("protocol", "round_trip"),
    [(one, 0) for one in PROTOCOLS if one != "kh4server-tcp"]
    + [("kh4server-serial", 0.04), ("epuck-serial", 0.06)],
)
@short_baseline()
def test_calibrate_and_goto(protocol, round_trip, tmp_path):
    side, seconds, worst = JOBS[PROTOCOLS[protocol][0]]
    radio = round_trip and (0, round_trip)
    with emulated(protocol, tmp_path, Arena(walls=box(side, side)), radio=radio) as robot:
        rig = LockstepRig(robot, SlowLockstep if radio else Lockstep)
        assert rig.calibrate(2 * seconds if radio else seconds).info.scores[HELD_OUT].mape < worst
        goal = [-math.copysign(side / 8, now) for now in robot.body.pose[:2]]
        rig.go_to(*goal)
        assert math.dist(robot.body.pose[:2], goal) < 0.03
        assert not robot.body.contacts


@short_baseline()
def test_an_epuck_zero_that_is_not_the_models_is_noticed(tmp_path):
    with emulated("epuck-wifi", tmp_path, Arena(walls=box(0.3, 0.3))) as robot:
        (rig := LockstepRig(robot)).calibrate(25)
        runner = SteppedRunner([inference := rig.services["inference"]])
        notices, ranges = runner.watch(Notice), runner.watch(Ranges)

        def spin_at(y, zero_errors, seconds=8.0, speed=0.03):
            with robot.world.lock:
                robot.body.put(robot.body.scene, (0.0, y, 0.0), robot.body.now)
            robot.firmware.zero_error = zero_errors
            for sample in robot.run(rig.driver, -speed, speed, seconds):
                runner.send(convert(asdict(sample), Readings))

        for y in (0.0, 0.095):
            spin_at(y, [0] * 8)
        assert not any("zero" in one.text for one in notices)

        spin_at(0.0, wrong := [0, 0, 150, 0, 0, -60, 0, 0])
        assert "above the model's: ir2." in notices[-1].text
        assert "below the model's: ir5." in notices[-1].text
        # Near a wall it reads again, but too little. It stays distrusted, in a snapshot too.
        spin_at(-0.095, wrong, seconds=1.0, speed=0.0)
        sample = rig.driver.read()
        assert sample.values[2] > 100
        assert (ranges[-1].faulty, ranges[-1].low[2]) == (("ir2",), 0)
        (restored := build("inference", "default", robot.rig)).restore(inference.snapshot())
        assert next(restored.estimate(sample, 0.0)).faulty == ("ir2",)

        spin_at(0.0, [0] * 8)
        assert (notices[-1].text, ranges[-1].faulty) == ("", ())
