"""`doctor` and `fit-motors`, on robots with known faults."""

import json
import math
import re
import time
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from proxirig.bus.messages import Latch
from proxirig.bus.runtime.store import store
from proxirig.bus.topics import TOPICS
from proxirig.errors import InputError
from proxirig.progress import silent
from proxirig.world.arena import Arena, box
from proxirig_services.gateway.drivers.motors import load_motors, save_motors
from proxirig_services.gateway.link import Link
from proxirig_services.setup.doctor.moving import check_moving, room_needed
from proxirig_services.setup.doctor.standing import check_standing
from proxirig_services.setup.doctor.turning import check_turning
from proxirig_services.setup.motor_fit import fit_motors
from tests.support.emulators.drives import bed_of
from tests.support.emulators.robots import PROTOCOLS, TRUE_MOTORS, emulated
from tests.support.quick import in_process
from tests.support.rigs import make_rig, proxirig, running

# Near one wall, where the sensors have something to tell left from right by.
BY_A_WALL = {
    "khepera4": Arena(walls=box(0.8, 0.8), start=(0.21, 0.0, 2.0)),
    "epuck": Arena(walls=box(0.4, 0.4), start=(0.105, 0.0, 2.0)),
    "srf02-trio": Arena(walls=box(1.9, 1.4), start=(0.5, 0.0, 2.0)),
}


def failures(findings):
    found = [one for one in findings if one.verdict == "failed"]
    assert all(one.remedy for one in found)
    return " | ".join(f"{one.subject}: {one.detail}. {one.remedy}" for one in found)


def rewire(robot, wiring):
    """`wiring` turns the speeds that the firmware means into those that the wheels get."""
    body, step = robot.body, robot.body.advance

    def advance(now):
        meant, body.target = body.target, wiring(*body.target)
        step(now)
        body.target = meant

    body.advance = advance


def as_it_is(*values):
    return values if len(values) > 1 else values[0]


def mirrored(pose):
    return replace(pose, y=-pose.y, theta=-pose.theta)


def marker_at(angle, ahead=0.0, aside=0.0):
    def seen(pose):
        cos, sin = math.cos(pose.theta), math.sin(pose.theta)
        x, y = pose.x + ahead * cos - aside * sin, pose.y + ahead * sin + aside * cos
        return replace(pose, x=x, y=y, theta=pose.theta + angle)

    return seen


FAULTS = {
    "none": (as_it_is, as_it_is, r"^$"),
    "swapped": (lambda a, b: (b, a), as_it_is, r"^wheels: they are swapped[^|]*$"),
    "mirrored": (as_it_is, mirrored, r"^camera: it is mirrored[^|]*$"),
    "both": (lambda a, b: (b, a), mirrored, r"left and right are exchanged"),
    "one reversed": (lambda a, b: (-a, b), as_it_is, r"left motor is dead or runs backwards"),
    "one dead": (lambda a, b: (a, 0), as_it_is, r"right motor is dead"),
    "both reversed": (lambda a, b: (-a, -b), as_it_is, r"both run backwards"),
    "no power": (lambda a, b: (0, 0), as_it_is, r"it went 0.\d cm"),
    "marker turned": (as_it_is, marker_at(math.pi / 2), r"add -(8[7-9]|9[0-3]) to `heading_off"),
    "scale": (as_it_is, lambda p: replace(p, x=0.7 * p.x, y=0.7 * p.y), r"^scale: .* [67]\d%"),
}
CASES = [("epuck-wifi", fault) for fault in FAULTS]
CASES += [(one, fault) for one in ("kh4server-tcp", "arduino") for fault in list(FAULTS)[:3]]


@pytest.mark.parametrize(("protocol", "fault"), CASES)
def test_the_short_move_names_the_fault(protocol, fault, tmp_path):
    (wiring, seen, expected), arena = FAULTS[fault], BY_A_WALL[PROTOCOLS[protocol][0]]
    with emulated(protocol, tmp_path, arena) as robot:
        rewire(robot, wiring)
        bed = bed_of(robot, seen)
        if protocol == "kh4server-tcp":  # rewired encoders would mislead its position control
            bed.driver.close()
            bed.driver = robot.driver(accept_runaway=True)
            bed.driver.open()
        assert re.search(expected, failures(check_moving(bed)))
        assert robot.body.target == (0, 0)
        assert not robot.body.contacts
        assert math.dist(robot.body.pose[:2], arena.start[:2]) < room_needed(robot.rig.robot)


def untracked(robot):
    bed = bed_of(robot)
    bed.rig = replace(bed.rig, file=replace(bed.rig.file, truth="pen"))
    return bed


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("none", r"^$"),
        ("swapped", "counted a turn to the right"),
        ("one reversed", r"the left wheel counted -\d+%"),
        ("one dead", "the right wheel counted 0%"),
    ],
)
def test_with_no_tracker_a_turn_by_a_wall_names_the_fault(fault, expected, tmp_path):
    with emulated("epuck-wifi", tmp_path, BY_A_WALL["epuck"]) as robot:
        rewire(robot, FAULTS[fault][0])
        findings = list(check_turning(untracked(robot)))
        assert re.search(expected, failures(findings))
        assert fault != "none" or [one.verdict for one in findings] == ["ok"] * 3
        assert (robot.body.target, robot.body.contacts) == ((0, 0), 0)


def test_with_no_tracker_the_wall_shows_a_wrong_axle_and_mirrored_sensors(tmp_path):
    with emulated("epuck-wifi", tmp_path, BY_A_WALL["epuck"]) as robot:
        bed = untracked(robot)
        sensors = tuple(replace(one, angle_deg=-one.angle_deg) for one in bed.rig.robot.sensors)
        bed.rig = replace(bed.rig, robot=replace(bed.rig.robot, sensors=sensors))
        assert "it turned right" in failures(check_turning(bed))
    with emulated("epuck-wifi", tmp_path, BY_A_WALL["epuck"]) as robot:
        robot.body.chassis = replace(robot.body.chassis, axle=0.062)
        measured = re.search(r"`axle = (.*?)`", failures(check_turning(untracked(robot))))
        assert float(measured[1]) == pytest.approx(0.062, rel=0.03)


def test_in_the_open_it_does_not_guess_between_wheels_and_camera(tmp_path):
    with emulated("epuck-wifi", tmp_path) as robot:
        assert "swapped, or the camera" in failures(check_moving(bed_of(robot, mirrored)))


def test_a_wrong_axle_is_measured(tmp_path):
    with emulated("epuck-wifi", tmp_path) as robot:
        robot.body.chassis = replace(robot.body.chassis, axle=0.062)
        measured = re.search(r"`axle = (.*?)`", failures(check_moving(bed_of(robot))))
        assert float(measured[1]) == pytest.approx(0.062, rel=0.03)


def test_it_does_not_move_when_cramped_or_stopped_and_halts_when_unseen(tmp_path):
    with emulated("epuck-wifi", tmp_path, Arena(walls=box(0.15, 0.15))) as robot:
        with pytest.raises(InputError, match="needs 5 cm"):
            list(check_moving(bed_of(robot)))
        assert robot.body.rolled == [0, 0]
    with emulated("epuck-wifi", tmp_path) as robot:
        last = robot.pose()
        with pytest.raises(InputError, match="does not see"):
            list(check_moving(bed_of(robot, lambda pose: last)))
        assert robot.body.target == (0, 0)
        assert robot.body.rolled[0] < 0.03
        store(robot.rig, TOPICS["latch"], Latch(t=0, stopped=True))
        with pytest.raises(InputError, match="stop --release"):
            list(check_moving(bed_of(robot)))


def test_a_move_whose_end_was_not_seen_is_not_measured(tmp_path):
    with emulated("epuck-wifi", tmp_path) as robot:
        seen = []

        def until_it_has_moved(pose):
            if pose.x < 0.01:
                seen.append(pose)
            return seen[-1]

        (bed := bed_of(robot, until_it_has_moved)).claim_room(0.05)
        with pytest.raises(InputError, match="does not see"):
            bed.move(lambda: bed.driver.drive(0.04, 0.04), 0.5, until=lambda: False)


def test_a_standing_robots_faults_are_each_named(tmp_path):
    with emulated("kh4server-tcp", tmp_path, BY_A_WALL["khepera4"]) as robot:
        bed = bed_of(robot)
        assert not failures(check_standing(bed))
        healthy, firmware = robot.world.infrared, robot.firmware

        def damaged(bearings):
            proximity, ambient = healthy(bearings)
            proximity[3], ambient[1] = 0, 20
            return proximity, ambient

        robot.world.infrared = damaged
        firmware.sonar_mask, firmware.percent, firmware.floor = 0b01111, 4, [50] * 4
        found = {one.subject: one.detail for one in check_standing(bed) if one.verdict == "failed"}
        assert set(found) == {"ir1", "us3", "infrared light", "battery", "floor sensors"}
        assert found["infrared light"].endswith("ir7")
        bed.driver.period = 0.3
        assert "link: only" in failures(check_standing(bed))


@pytest.mark.parametrize("queued", [0, 8, 60])
def test_readings_that_are_older_than_their_stamps_are_measured(queued, tmp_path):
    with emulated("epuck-serial", tmp_path) as robot:
        bed = bed_of(robot)
        read, queue = bed.driver.read, [bed.driver.read()] * queued

        def from_the_queue():
            queue.append(read())
            return replace(queue.pop(0), t=bed.now())

        bed.driver.read = from_the_queue
        (lag,) = (one for one in check_moving(bed) if one.subject == "readings' lag")
        assert int(re.search(r"(\d+) ms", lag.detail)[1]) == pytest.approx(50 * queued + 20, abs=25)
        assert lag.verdict == ("failed" if queued else "ok")


@pytest.mark.parametrize(
    ("protocol", "round_trip", "verdict"),
    [
        ("epuck-serial", 0.04, "ok"),
        ("kh4server-serial", 0.04, "warning"),
        ("kh4server-serial", 0.09, "failed"),
    ],
)
def test_a_slow_links_readings_are_judged_by_their_age(protocol, round_trip, verdict, tmp_path):
    with emulated(protocol, tmp_path, radio=(0, round_trip)) as robot:
        bed = bed_of(robot)
        (age,) = (one for one in check_standing(bed) if one.subject == "readings' age")
        assert age.verdict == verdict
        assert age.detail.startswith(f"{1000 * round_trip:.0f} ms on arrival")
        assert verdict == "failed" or not failures(check_moving(bed))


def test_the_motors_are_fitted_even_with_the_marker_off_centre(tmp_path):
    with emulated("arduino", tmp_path, fitted=False) as robot:
        with pytest.raises(InputError, match="fit-motors"):
            Link(robot.driver())
        motors = fit_motors(bed_of(robot, marker_at(0.03, ahead=0.06, aside=0.02)), silent)
    save_motors(motors, tmp_path / "motors.toml")
    stored = load_motors(tmp_path / "motors.toml")
    assert stored.axle == pytest.approx(TRUE_MOTORS.axle, rel=0.02)
    for fitted, true in ((stored.left, TRUE_MOTORS.left), (stored.right, TRUE_MOTORS.right)):
        assert fitted.dead_band == pytest.approx(true.dead_band, abs=4)
        assert fitted.gain == pytest.approx(true.gain, rel=0.05)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [("swapped", "moved the other"), ("one reversed", "left motor runs back")],
)
def test_miswired_motors_are_not_fitted(fault, expected, tmp_path):
    with emulated("arduino", tmp_path, fitted=False) as robot:
        rewire(robot, FAULTS[fault][0])
        with pytest.raises(InputError, match=expected):
            fit_motors(bed_of(robot), silent)


def test_the_command_checks_a_real_rig_and_moves_nothing_unasked(tmp_path):
    with emulated("epuck-serial", tmp_path, clock=time.monotonic) as robot, ExitStack() as stack:
        in_process("init", tmp_path, "--robot", "epuck", "--port", robot.cable.port)
        robot.join_rig(stack)
        done = proxirig("doctor", tmp_path, "--json", "--move", ok=False)
        found = {one["subject"]: one for one in json.loads(done.stdout)["findings"]}
        assert "accept_runaway" in found["safety"]["remedy"]
        assert found["sensors"]["detail"] == "8 of 8 are alive"
        assert "poses" in found["tracker"]["detail"]
        assert robot.body.rolled == [0, 0]


def test_the_command_passes_a_simulated_rig_that_has_only_sonars(tmp_path):
    in_process("init", tmp_path, "--robot", "SRF02-Trio")
    assert "ok       axle" in proxirig("doctor", tmp_path, "--move").stdout


def test_a_healthy_rig_that_is_up_passes_and_is_not_moved(tmp_path):
    text = '[services]\nlabeler = "off"\ntrainer = "off"\nrecorder = "off"'
    with running(make_rig(tmp_path, text)):
        assert "not tried while the rig is up" in proxirig("doctor", tmp_path, "--move").stdout
