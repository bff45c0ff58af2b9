"""A rig with no tracker, on the stepped runner: the wander, the tether and the localiser."""

import math
from dataclasses import replace as with_fields
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from proxirig.bus.messages import Drive, Labelled, Notice, Parked, Ranges, Readings
from proxirig.bus.orders import Arm, Driven, Goto, Load, Steer, Survey, Wander
from proxirig.bus.runtime.serving import build
from proxirig.calibration.dataset import load_dataset
from proxirig.calibration.training import train
from proxirig.errors import InputError
from proxirig.rig.config import RigFile, load_rig
from proxirig.world.arena import Arena, box, parse_pen
from proxirig.world.poses import compose
from proxirig.world.symmetry import equivalent_frames
from proxirig_services.labeler.handover import last_pose
from proxirig_services.localiser.echoes import EchoHistory
from proxirig_services.setup.init import init_robot
from tests.support.pen_rigs import ROBOTS, PenRig

PEN = Arena(walls=box(0.4, 0.3), start=(0.05, -0.03, 0.3))


def localisers_notice(rig):
    return [one.text for one in rig.notices if one.service == "localiser"][-1]


def cornered(width, depth, radius):
    start = width / 2 - radius - 0.01, depth / 2 - radius - 0.015, 0.7
    return Arena(walls=box(width, depth), start=start)


@pytest.mark.parametrize(
    ("name", "actual", "nearest"),
    [
        ("khepera4", cornered(0.8, 0.6, 0.07), 0.05),
        ("front-ir", cornered(0.6, 0.5, 0.08), 0.1),
        ("long-sharps", cornered(1.8, 1.4, 0.15), 0.25),
        ("srf02-trio", cornered(1.5, 1.2, 0.18), 0.25),
        ("rover", cornered(1.5, 1.2, 0.12), 0.1),
        ("tof-ring", cornered(1.0, 0.8, 0.06), 0.08),
    ],
)
def test_from_a_corner_it_learns_what_near_looks_like_and_touches_nothing(name, actual, nearest):
    rig = PenRig(name, 0, actual=actual, pen=Arena(walls=box(3, 3)))  # the size does not guide it
    assert rig.wander(60).state == "done"
    assert rig.truth[-1].contacts == 0
    assert 0.015 < rig.least_gap(since=20) < nearest
    assert max(abs(one.v) for one in rig.truth[:300]) < 0.06
    assert max(one.v for one in rig.truth) > 0.07


def test_the_tether_stops_a_robot_whose_pen_is_open():
    rig = PenRig("epuck", 0, actual=Arena(walls=box(4, 4)), pen=PEN)
    assert "farther than the pen is wide" in rig.wander(120).reason
    assert math.hypot(rig.truth[-1].x, rig.truth[-1].y) < 0.6
    assert rig.body.target == (0, 0)


def test_it_stops_when_the_encoders_do_not_count():
    rig = PenRig("epuck", 0, actual=PEN)
    step = rig.body.advance

    def advance(now):
        step(now)
        rig.body.rolled = [0.0, 0.0]

    rig.body.advance = advance
    assert "wheels do not count" in rig.wander(10).reason
    assert rig.truth[-1].contacts == 0


def test_a_robot_with_no_odometry_is_told_what_it_can_use():
    rig = PenRig("epuck", 0, actual=PEN, wheels="none")
    for order in (Arm("drive"), Wander("drive", 10)):
        with pytest.raises(InputError, match=r"neither encoders nor .* camera .* ruler"):
            rig.runner.order(order)


def test_the_rig_file_chooses_one_source_of_poses():
    for truth, source in (("tracker", "tracker"), ("pen", "localiser")):
        assert {"tracker", "localiser"} & set(RigFile(truth=truth).choices) == {source}
    with pytest.raises(ValueError, match="no tracker"):
        RigFile(truth="pen", services={"tracker": "by hand"})


def test_a_pens_equal_frames_follow_its_shape():
    square = Arena(walls=tuple((a + 1, b, c + 1, d) for a, b, c, d in box(0.5, 0.5)))
    frames = equivalent_frames(square, 0.001)
    expected = [(1.1, 0, 0), (1, 0.1, math.pi / 2), (0.9, 0, math.pi), (1, -0.1, 1.5 * math.pi)]
    assert compose(frames, np.array([1.1, 0, 0])) == pytest.approx(np.array(expected))
    assert len(equivalent_frames(PEN, 0.001)) == 2
    assert len(equivalent_frames(replace(PEN, cylinders=((0.1, 0.1, 0.02),)), 0.001)) == 1


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """From measured wheel speeds, and in two drives."""
    folder = tmp_path_factory.mktemp("pen")
    rig = PenRig(
        "epuck", 0, "labeler", "inference", "localiser", actual=PEN, folder=folder, wheels="speeds"
    )
    labelled, readings = rig.runner.watch(Labelled), rig.readings
    rig.runner.order(Arm("first"))
    rig.runner.order(Wander("first", 600))
    rig.runner.run(80)
    earlier = Driven(tuple(readings), ())
    rig.runner.order(Survey("second", rig.pen, earlier=(earlier,)))
    rig.runner.order(Arm("second"))
    rig.runner.order(Wander("second", 600, earlier.seconds))
    rig.runner.run(600, until=lambda: labelled)
    assert not labelled[-1].error
    model = train([dataset := load_dataset(Path(labelled[-1].dataset))], "table").model
    rig.runner.order(Load("second", model.content))
    rig.runner.run(2)
    return rig, dataset, model.content, labelled[-1]


@pytest.fixture
def rig(calibrated):
    """The same robot, just calibrated, but for the drive."""
    rig = PenRig("epuck", 0, "inference", "localiser", actual=PEN)
    rig.notices = rig.runner.watch(Notice)
    rig.runner.order(Load("model", calibrated[2]))
    rig.runner.send(Drive(t=rig.runner.now, task="drive", arena=rig.pen))
    rig.runner.send(replace(calibrated[3], t=rig.runner.now, task="drive", pose=PEN.start))
    rig.runner.run(0.5)
    return rig


def test_a_resumed_drive_ends_by_itself_and_goals_follow_at_once(calibrated):
    rig, dataset, *_ = calibrated
    assert rig.tasks[-1].reason == "the drive has covered enough"
    assert rig.tasks[-1].t < 240
    assert (np.nanmin(dataset.labels[dataset.trusted], axis=0) < 0.045).all()
    assert rig.located()
    rig.add_post(rng := np.random.default_rng(0))
    for goal in (rig.free_place(rng) for _ in range(2)):
        assert rig.go_to(*goal).state == "done"
        assert math.dist(rig.true_pose()[:2], goal) < 0.03
    assert rig.pose_errors(rig.poses).max() < 0.015
    assert rig.truth[-1].contacts == 0


def test_the_last_pose_is_in_the_first_drives_frame_and_only_if_it_is_trusted(calibrated):
    dataset, later = calibrated[1], calibrated[1].log.t > calibrated[1].log.t[0] + 85
    turned = dataset.poses.copy()
    turned[later] = compose(np.array([0, 0, math.pi]), turned[later])
    expected = last_pose(dataset, PEN)
    assert last_pose(with_fields(dataset, poses=turned), PEN) == pytest.approx(expected)
    assert last_pose(with_fields(dataset, trusted=dataset.trusted & ~later), PEN) is None


def test_after_a_restart_it_searches_and_keeps_the_frame(rig):
    parked = rig.runner.watch(Parked)
    assert rig.go_to(-0.1, 0.0).state == "done"  # facing -x, where a new frame would differ
    rig.runner.run(2)
    rig.runner.remove(rig.services["localiser"])
    rig.runner.add(build("localiser", "default", rig.rig), stored=parked[-1])
    rig.runner.run(1)
    with pytest.raises(InputError, match="does not know where"):
        rig.runner.order(Goto("early", (0.1, 0.0)))
    assert rig.go_to(0.1, 0.05).state == "done"
    assert math.dist(rig.true_pose()[:2], (0.1, 0.05)) < 0.03


def test_the_path_that_chooses_the_frame_holds_a_whole_search_at_any_rate(rig):
    localiser, axle = build("localiser", "default", rig.rig), rig.robot.axle
    list(localiser.follow_walls(Ranges(*[rig.truth[-1].distances] * 3, t=0.0), 0.0))
    for t in np.linspace(0, 180, 18_000).tolist():
        readings = replace(rig.readings[-1], t=t, wheels=(-t * axle / 2, t * axle / 2))
        list(localiser.follow_wheels(readings, t))
    assert sum(turn for _, turn in localiser.state.since_lost) == pytest.approx(180)


@pytest.mark.parametrize("slipped", [False, True])
def test_a_robot_that_was_carried_says_so_and_takes_the_frame_that_it_faces(rig, slipped):
    assert rig.go_to(0.11, 0.06).state == "done"
    if slipped:  # a jump of the counts loses it as it drives
        rig.runner.order(Arm("turn"))
        rig.runner.order(Goto("turn", (0.11, 0.06), heading=3.0))
        rig.runner.run(10, until=lambda: rig.body.pose[2] > 2.7)
        rig.body.rolled[0] += 5.0
        rig.runner.run(1)
        assert any("counts jumped" in one.text for one in rig.notices)
    rig.runner.run(2)
    rig.carry_to((-0.02, 0.0, 3.0))
    assert not rig.located()
    assert "changed while its wheels were still" in localisers_notice(rig)
    assert rig.go_to(0.1, 0.05).state == "done"
    assert math.dist(rig.body.pose[:2], (-0.1, -0.05)) < 0.03
    assert "moved by hand" in localisers_notice(rig)


@pytest.mark.parametrize(
    ("name", "modelled"), [("sonars", True), ("sharps", True), ("srf02-trio", False)]
)
def test_raw_readings_tell_that_it_was_carried_whatever_a_model_says(name, modelled, calibrated):
    """A model may remember the old place, or still be in training."""
    pen = Arena(walls=box(2.4, 1.6), start=(0.5, 0.2, 0.2))
    rig = PenRig(name, 0, "localiser", actual=pen)
    remembered = [rig.truth[-1].distances] * 3
    if modelled:
        rig.runner.listen(Readings, lambda one: rig.runner.send(Ranges(*remembered, t=one.t)))
    rig.runner.send(Drive(t=rig.runner.now, task="drive", arena=rig.pen))
    rig.runner.send(replace(calibrated[3], t=rig.runner.now, task="drive", pose=pen.start))
    rig.runner.run(12)
    assert rig.located()  # though echoes come and go
    rig.carry_to((-0.3, -0.3, -1.4))
    assert not rig.located()


@pytest.mark.parametrize(
    ("later", "changed"),
    [
        ((30, 80, 0, 0, 100), False),  # an obstacle before one sonar
        ((60, 0, 0, 0, 100), False),  # a lost echo
        ((30, 40, 0, 0, 100), True),
        ((90, 80, 0, 0, 100), True),  # no obstacle can do that
        ((0, 0, 50, 0, 100), True),
    ],
)
def test_which_changes_of_echoes_mean_that_it_was_carried(later, changed):
    history, verdicts = EchoHistory(), []
    for step, values in enumerate([(60, 80, 0, 0, 100)] * 30 + [later] * 40):
        history.add(ROBOTS["sonars"][1], Readings(t=step / 20, clock=step / 20, values=values))
        verdicts.append(history.changed)
    assert any(verdicts) == changed


def test_it_stops_when_the_walls_are_not_where_it_expects_them(rig):
    rig.runner.order(Arm("away", ((0.135, 0.0),)))
    rig.runner.order(Goto("away", (0.135, 0.0), 0.005, heading=3.0))
    rig.runner.run(30, until=lambda: rig.body.pose[0] > 0.07)
    rig.body.pose = (-0.03, *rig.body.pose[1:])  # as if it had been held back
    rig.runner.run(30, until=lambda: rig.tasks[-1].state != "running")
    assert rig.tasks[-1].reason == "it no longer knows where it is"
    rig.runner.run(0.5)
    assert (rig.body.target, rig.truth[-1].contacts) == ((0, 0), 0)


def test_it_can_be_steered_while_it_is_lost(rig):
    rig.runner.remove(rig.services["localiser"])
    rig.runner.run(2)
    rig.runner.order(Arm("hand"))
    for _ in range(20):
        rig.runner.order(Steer("hand", 0.05, 0.0))
        rig.runner.run(0.1)
    assert math.dist(rig.body.pose[:2], PEN.start[:2]) > 0.01


def test_a_pen_makes_a_rig_with_no_tracker_unless_it_is_too_small(tmp_path):
    with pytest.raises(InputError, match=r"at least 0\.42 m"):
        init_robot(tmp_path, "khepera4", pen=parse_pen("0.8x0.4"))
    assert not list(tmp_path.iterdir())
    init_robot(tmp_path, "khepera4", port="/dev/rfcomm0", pen=(pen := parse_pen("0.8x0.6")))
    rig = load_rig(tmp_path)
    assert (rig.arena, rig.file.truth, set(rig.sections) & {"tracker"}) == (pen, "pen", set())
