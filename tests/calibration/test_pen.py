"""Poses from the readings, the wheels and the pen, against the truth of random robots."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

import proxirig
from proxirig.calibration.dataset import load_dataset, save_dataset
from proxirig.calibration.labels import label_in_pen
from proxirig.calibration.labels.pen import evidence
from proxirig.calibration.labels.pen.grid import PenGrid
from proxirig.calibration.labels.pen.keyframes import keyframes_of
from proxirig.calibration.labels.pen.odometry import odometry_of
from proxirig.calibration.labels.pen.residuals import SensorTerm, Surroundings
from proxirig.calibration.labels.pen.solve import PenSolver
from proxirig.calibration.labels.remarks import remarks_on
from proxirig.errors import InputError
from proxirig.files.logs import SensorLog
from proxirig.world.arena import Arena, parse_pen
from proxirig.world.poses import wrap
from proxirig.world.rays import Scene
from proxirig.world.robot import load_robot
from tests.bench.robots import draw, preset
from tests.support import pen_drives
from tests.support.filming import rows_of
from tests.support.pen_drives import label_error, mismeasured, shaped
from tests.support.quick import in_process, short_baseline

SONAR_RING, CUT_OFF = 3, 30  # seeds of random robots


@cache
def drawn(name, seconds=90):
    return draw(name, seconds) if isinstance(name, int) else preset(name, seconds=seconds)


def drive_of(name):
    return drawn(name).training


def label(drive, **changes):
    return label_in_pen(**{"robot": drive.robot, "log": drive.log, "arena": drive.arena} | changes)


@pytest.mark.parametrize("name", ["rover", "sharps", "glossy"])
def test_every_kind_of_sensor_gives_labels_and_the_true_wheels(name):
    drive = drive_of(name)
    drive = replace(drive, log=replace(drive.log, wheels=drive.log.wheels * [1.008, 0.992]))
    dataset = label(drive, robot=structs.replace(drive.robot, axle=1.1 * drive.robot.axle))
    ratio, axle = pen_drives.true_wheels(drive)
    assert label_error(dataset, drive.labels) < 3
    assert dataset.trusted.mean() > 0.95
    assert dataset.pen.wheel_ratio == pytest.approx(ratio, abs=0.003)
    assert dataset.pen.axle == pytest.approx(axle, rel=0.02)


@pytest.mark.parametrize("shape", ["L", "nearly square", "with a post"])
def test_a_pen_may_have_any_shape(shape):
    drive = preset("tof_ring", seconds=80, pen=shaped(shape)).training
    dataset = label(drive)
    assert dataset.arena == drive.arena
    assert label_error(dataset, drive.labels) < 2.5
    assert dataset.trusted.mean() > 0.9


def test_of_equivalent_paths_the_one_from_the_arenas_start_is_given(tmp_path):
    drive = drive_of("tof_ring")
    path = (
        drive.poses * [-1, -1, 1] + [0, 0, np.pi]
        if abs(drive.poses[0, 2]) < np.pi / 2
        else drive.poses
    )
    dataset = label(drive, arena=structs.replace(drive.arena, start=tuple(path[0].tolist())))
    assert np.hypot(*(dataset.poses - path)[:, :2].T).max() < 0.02
    assert np.abs(wrap(dataset.poses[:, 2] - path[:, 2])).max() < 0.05
    save_dataset(dataset, tmp_path / "dataset.npz")
    assert load_dataset(tmp_path / "dataset.npz").pen == dataset.pen


def test_commanded_speeds_serve_as_wheels_and_a_late_sonar_is_told():
    drive = drive_of("rover")
    left, right = np.gradient(drive.log.wheels, drive.log.t, axis=0).T
    velocity = np.column_stack([(left + right) / 2, (right - left) / drive.robot.axle])
    readings = drive.log.readings.copy()
    readings[8:, 0] = readings[:-8, 0]
    log = replace(drive.log, readings=readings, wheels=None, velocity=np.roll(velocity, -3, axis=0))
    dataset = label(drive, log=log, robot=structs.replace(drive.robot, axle=None))
    assert label_error(dataset, drive.labels) < 3
    assert dataset.pen.lags["s0"] == pytest.approx(0.45, abs=0.05)
    assert "s3" not in dataset.pen.lags


def test_infrared_in_centimetres_a_dead_sensor_and_a_counter_that_wraps():
    drive = drive_of("sharps")
    readings, wheels = np.rint(5000 / (drive.log.readings + 5)), drive.log.wheels % 4
    readings[:, 1], wheels[200:203] = 7, np.nan
    dataset = label(drive, log=replace(drive.log, readings=readings, wheels=wheels))
    assert label_error(dataset, drive.labels) < 3
    assert "No clear response to the walls from s1:" in " ".join(remarks_on(dataset))


def test_a_robot_may_be_moved_while_the_log_is_paused():
    drive = pen_drives.carried(drive_of("tof_ring"), 0.4, pause=10)
    dataset = label(drive)
    assert label_error(dataset, drive.labels) < 2.5
    assert dataset.trusted.mean() > 0.95


def test_rows_with_a_hand_before_a_sensor_are_not_trusted():
    drive = drive_of("tof_ring")
    hand, readings = np.abs(drive.log.t - 30) < 1.5, drive.log.readings.copy()
    readings[hand, 2] = 40 + np.arange(hand.sum()) % 5
    dataset = label(drive, log=replace(drive.log, readings=readings))
    assert not dataset.trusted[hand].any()
    assert dataset.trusted.mean() > 0.85


@pytest.mark.parametrize(("name", "width", "depth"), [("sharps", 1, 1.08), (CUT_OFF, 1.15, 1.15)])
def test_a_pen_of_the_wrong_size_is_refused_with_the_right_one(name, width, depth):
    drive = drive_of(name)
    with pytest.raises(InputError, match="pen's size does not match") as refusal:
        label(drive, arena=mismeasured(drive.arena, width, depth))
    found = str(refusal.value).split("about ")[1].split(" m,")[0].split(" × ")
    assert sorted(map(float, found)) == pytest.approx(
        sorted(pen_drives.sides(drive.arena)), rel=0.06
    )


@pytest.mark.parametrize("mishap", [pen_drives.carried, pen_drives.stuck])
def test_a_robot_that_was_lifted_or_stuck_is_refused_with_the_time(mishap):
    drive = mishap(drive_of(SONAR_RING), 0.6)
    with pytest.raises(InputError, match="lifted, pushed or stuck") as refusal:
        label(drive)
    changed = np.abs(drive.poses - drive_of(SONAR_RING).poses[: len(drive.poses)]).sum(axis=1) > 0
    told = float(str(refusal.value).split("t = ")[1].split()[0])
    assert told == pytest.approx(drive.log.t[changed.argmax()], abs=10)


@pytest.mark.parametrize(("name", "reaches"), [("tof_ring", 0.55), (CUT_OFF, 1.0)])
def test_a_drive_that_never_neared_the_walls_is_refused(name, reaches):
    make, margin = draw if name == CUT_OFF else preset, reaches * drawn(name).robot.reach
    with pytest.raises(InputError, match=r"near the walls|close to the walls"):
        label(make(name, seconds=50, margin=margin, pen=shaped("nearly square")).training)


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (pen_drives.with_wheels_swapped, "on the left what the wheels put on the right"),
        (pen_drives.with_other_wheels, "No path through the pen explains"),
    ],
)
def test_wheels_that_do_not_fit_the_readings_are_refused(mistake, reason):
    with pytest.raises(InputError, match=reason):
        label(mistake(drive_of(SONAR_RING)))


def test_an_obstacle_that_the_arena_lacks_is_refused():
    drive = preset("tof_ring", seconds=80, pen=shaped("with a post")).training
    with pytest.raises(InputError, match="arena does not match"):
        label(drive, arena=Arena(walls=drive.arena.walls))


def test_what_needs_no_search_is_refused_at_once():
    drive = drive_of("rover")
    log, straight = drive.log, drive.log.wheels.mean(axis=1, keepdims=True).repeat(2, axis=1)
    for changes, reason in [
        ({"log": replace(log, wheels=None)}, r"wheel_left.*`v` and `omega`.*--poses.*lidar.*ruler"),
        ({"log": replace(log, wheels=4000 * log.wheels)}, "must count metres"),
        ({"log": replace(log, wheels=log.wheels / 1000)}, "hardly moved"),
        ({"log": replace(log, wheels=straight)}, "hardly turns"),
        ({"log": replace(log, readings=0 * log.readings)}, "No sensor's reading changes"),
        ({"log": replace(log, t=1000 * log.t)}, "--unit t=ms"),
        ({"log": replace(log, timed=False)}, "no time column"),
        ({"log": rows_of(log, slice(200))}, "too short"),
        ({"log": rows_of(log, slice(1))}, "too short"),
        ({"robot": structs.replace(drive.robot, axle=None)}, "add `axle`"),
        ({"arena": Arena()}, "no walls"),
        ({"arena": Arena(walls=drive.arena.walls[:1])}, "--from-wall"),
        ({"arena": parse_pen("0.3x0.3")}, "corner to corner"),
    ]:
        with pytest.raises(InputError, match=reason):
            label(drive, **changes)


@pytest.mark.parametrize("size", ["0.8", "80x60", "0.8x0", "0.8x0.6x0.2", "nanx1", "widexdeep", ""])
def test_a_pens_size_is_two_lengths_in_metres(size):
    assert parse_pen("0.8 X 0.6").bounds() == (-0.4, -0.3, 0.4, 0.3)
    with pytest.raises(InputError, match=r"--pen 0\.8x0\.6"):
        parse_pen(size)


def test_a_half_between_one_pair_of_walls_is_confirmed_by_a_drive_that_met_both():
    """A Thymio on Aseba Playground. Alone, its second half takes the width for the depth."""
    with np.load(Path(__file__).with_name("playground_drive.npz")) as stored:
        log = SensorLog(**{name: column.astype(float) for name, column in stored.items()})
    dataset = label_in_pen(load_robot("thymio"), log, parse_pen("0.56x0.52"))
    assert dataset.trusted.mean() > 0.95
    # Enki's response to a wall square on, inverted.
    front, near = log.readings[:, 2], dataset.labels[:, 2] < 0.06
    true = (0.03 + np.sqrt(73 * (4505 / front[near] - 1))) / 100
    assert abs(np.median(dataset.labels[near, 2] - true)) < 0.003


def test_a_half_that_is_solved_wrongly_does_not_agree():
    drive = preset("tof_ring", seconds=40, pen=shaped("lopsided")).training
    keyframes = keyframes_of(drive.robot, drive.log, odometry_of(drive.robot, drive.log), 0.06)
    solver = PenSolver(PenGrid(drive.robot, drive.arena))
    right, again = (solver.oriented(solver.from_scratch(keyframes)) for _ in range(2))
    wrong = right.copy()
    wrong.poses = right.poses * [-1, -1, 1] + [*pen_drives.sides(drive.arena), np.pi]
    wrong.minimise(8)
    assert evidence.label_differences(again, right)[1].mean() > 0.98
    assert evidence.label_differences(wrong, right)[1].mean() < 0.9


@pytest.mark.parametrize(("name", "sensor"), [("glossy", 2), ("rover", 0), ("rover", 3)])
def test_jacobians_match_finite_differences(name, sensor):
    drive = drive_of(name)
    odometry, scene = odometry_of(drive.robot, drive.log), Scene(drive.arena)
    keyframes = keyframes_of(drive.robot, drive.log, odometry, 0.05)
    term, poses = SensorTerm(keyframes, sensor, 2.0), drive.poses[keyframes.rows]
    around = Surroundings(poses, odometry.path(np.zeros(3)), scene, np.zeros(2), np.zeros(4))
    optics = np.array([0.25, 0.5, 0.3, 0.1, 0.1, 0.2][: 6 if name == "glossy" else 1])
    own = np.zeros(2 + term.coefficients)
    own[2:] = term.first_coefficients(around, optics, own)
    found = term.residuals(around, optics, own)
    for axis, step in enumerate(1e-7 * np.eye(3)):
        moved = term.residuals(around._replace(poses=poses + step), optics, own)
        numeric = (found.errors - moved.errors) / 1e-7
        assert np.isclose(numeric, found.by_pose[:, axis], rtol=1e-3, atol=1e-2).mean() > 0.99


def test_a_log_from_another_simulator_is_labelled_as_by_its_tracker(data):
    folder = data / "thymio_logs"
    files = {"robot": folder / "robot.toml", "arena": folder / "square.toml"}
    tracked = proxirig.label(
        folder / "square_sensors.csv", poses=folder / "square_poses.csv", **files
    )
    rows = slice(1000)
    dataset = label_in_pen(tracked.robot, rows_of(tracked.log, rows), tracked.arena)
    assert dataset.trusted.mean() > 0.9
    assert (
        label_error(
            replace(dataset, trusted=dataset.trusted & tracked.trusted[rows]), tracked.labels[rows]
        )
        < 2.5
    )


@short_baseline()
def test_train_with_only_a_pens_size_reports_the_wheels_and_the_evidence(tmp_path):
    one = draw(0, 60)
    one.write(tmp_path)
    pen = "x".join(f"{side:g}" for side in pen_drives.sides(one.training.arena))
    given = [tmp_path / "pen_sensors.csv", "--robot", tmp_path / "robot.toml", "--pen", pen]
    arguments = ["train", *given, "--method", "table", "--out", tmp_path / "out"]
    said = in_process(*arguments).stdout
    (fit,) = json.loads((tmp_path / "out" / "summary.json").read_text())["pens"]
    assert fit["axle"] == pytest.approx(pen_drives.true_wheels(one.training)[1], rel=0.02)
    assert f"the axle is {1000 * fit['axle']:.1f} mm" in said
    report = (tmp_path / "out" / "report.html").read_text()
    assert "Poses from the pen" in report
    assert all(f"<td>{half['wheel_ratio']:.4f}</td>" in report for half in fit["halves"])
    with pytest.raises(InputError, match="only one of --arena, --pen"):
        proxirig.label(given[0], robot=given[2], pen=pen, arena=tmp_path / "pen.toml")
