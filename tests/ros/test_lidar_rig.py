"""A rig whose truth is its lidar, on the simulator. It knows no arena."""

import math
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from proxirig.bus.messages import (
    Labelled,
    LidarState,
    Notice,
    PointCloud,
    Pose,
    Readings,
    Sample,
    Training,
)
from proxirig.calibration.dataset import load_dataset
from proxirig.errors import InputError
from proxirig.files.collect import lidar_scan, scan_message
from proxirig.rig.config import load_rig
from proxirig.world.arena import Arena, box
from proxirig.world.rays import Scene
from proxirig.world.scans import LidarScan
from proxirig_services.matcher.service import CARRIED, NEW_FRAME, NO_SCANS, ScanMatcher
from proxirig_services.setup.doctor.examination import examine
from proxirig_services.setup.init import init_robot
from tests.support.lidar_rigs import ROVER, LidarRig, furnished
from tests.support.pages import watch
from tests.support.quick import short_baseline

SLOW_LIDAR = {"lidar": {"rate": 5, "beams": 240}}


def lidar_of(rig):
    return rig.services["simulator"]._lidar


def hide_from_lidar(rig, visible):
    scan, scene = lidar_of(rig).scan, Scene(visible)
    lidar_of(rig).scan = lambda _, *rest: scan(scene, *rest)


@short_baseline()
def test_it_calibrates_and_then_drives_to_a_goal(tmp_path):
    room, names = furnished(5, 2.4), ("labeler", "trainer", "inference")
    rig = LidarRig(ROVER, room, *names, folder=tmp_path, simulator=SLOW_LIDAR)
    labelled, training = rig.runner.watch(Labelled), rig.runner.watch(Training)
    assert rig.wander(55).state == "done"
    rig.runner.run(1.0)
    assert training[-1].accepted, training[-1]
    assert math.degrees(labelled[0].lidar.mount[2]) == pytest.approx(2.0, abs=0.7)
    assert labelled[0].lidar.delay == pytest.approx(0.06, abs=0.02)
    dataset = load_dataset(Path(labelled[0].dataset))
    truths = np.array([one.distances for one in rig.truth if one.t <= labelled[0].t + 1e-6])
    errors = np.abs(dataset.labels - truths[-len(dataset.labels) :])
    assert np.nanmedian(errors[dataset.labels < 1]) < 0.015

    assert rig.go_to(0.3, -0.2).state == "done"
    assert math.dist(rig.body.pose[:2], (0.3, -0.2)) < 0.07
    assert rig.least_gap() > 0.02
    with pytest.raises(InputError, match="outside the fence"):
        rig.go_to(5.0, 0.0)


def test_the_wander_stops_for_glass_that_only_its_sensors_see():
    hall = Arena(walls=box(4.0, 3.6))
    rig = LidarRig(ROVER, Arena(walls=(*hall.walls, *box(1.4, 1.4))), simulator=SLOW_LIDAR)
    hide_from_lidar(rig, hall)
    assert rig.wander(25).state == "done"
    assert 0.02 < rig.least_gap() < 0.2


def test_the_wander_keeps_within_its_roam_and_the_fence():
    fence = [[-2, -2], [0.5, -2], [0.5, 2], [-2, 2]]
    tables = {"control": {"roam": 0.7}, "gateway": {"fence": fence}, "simulator": SLOW_LIDAR}
    rig = LidarRig(ROVER, Arena(walls=box(4.0, 3.6)), **tables)
    assert rig.wander(28).state == "done"
    places = np.array([complex(one.x, one.y) for one in rig.truth])
    assert 0.6 < np.abs(places).max() < 0.75
    assert places.real.max() < 0.4


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (lambda scan: scan._replace(first_angle=scan.first_angle + math.pi), "where it points"),
        (LidarScan.mirrored, "does not turn as its wheels say"),
    ],
    ids=["back to front", "upside down"],
)
def test_a_lidar_that_is_not_as_stated_ends_the_wander_at_once(mistake, reason):
    rig = LidarRig(ROVER, furnished(1), simulator=SLOW_LIDAR)
    scan = lidar_of(rig).scan
    lidar_of(rig).scan = lambda *arguments: mistake(scan(*arguments))
    rig.services["matcher"]._begin((0.0, 0.0, 0.0))
    rig.runner.run(1.0)
    assert reason in rig.wander(30).reason
    assert math.hypot(*rig.body.pose[:2]) < 0.06


def test_pushing_against_what_nothing_sees_is_a_stall():
    hall, blind = Arena(walls=box(4.0, 3.6)), replace(ROVER, name="with sensors in millimetres")
    rig = LidarRig(blind, Arena(walls=(*hall.walls, *box(0.7, 0.7))), simulator=SLOW_LIDAR)
    hide_from_lidar(rig, hall)
    rig.services["matcher"]._begin((0.0, 0.0, 0.0))
    rig.runner.run(1.0)
    assert "stalled" in rig.wander(30).reason


def test_a_silent_lidar_stops_the_robot_and_says_so():
    rig = LidarRig(ROVER, furnished(1), simulator=SLOW_LIDAR)
    notices, simulator = rig.runner.watch(Notice), rig.services["simulator"]
    finished = simulator._finished_scan
    simulator._finished_scan = lambda now: finished(now) if now < 4.0 else None
    assert rig.wander(30).state == "failed"
    rig.runner.run(2.0)
    assert 4.0 < max(one.t for one in rig.truth if one.omega) < 4.9
    assert notices[-1].text == NO_SCANS


@pytest.mark.parametrize(
    ("place", "followed"),
    [((0.06, -0.05, 0.1), True), ((-0.3, 0.4, 0.25), False), ((0.2, 0.0, 1.1), False)],
)
def test_a_robot_that_is_moved_by_hand_has_the_true_pose_or_none(place, followed):
    rig = LidarRig(ROVER, furnished(5))
    notices = rig.runner.watch(Notice)
    rig.runner.run(0.5)
    rig.body.put(rig.body.scene, place, rig.runner.now)
    rig.runner.run(1.5)
    assert rig.located() == followed
    assert rig.pose_error() < 0.02 if followed else notices[-1].text == CARRIED


@pytest.mark.parametrize("carried", [False, True])
def test_the_frame_outlasts_a_restart_unless_the_robot_was_moved(carried):
    rig = LidarRig(ROVER, furnished(1))
    stored = rig.runner.watch(LidarState)
    rig.services["matcher"]._parked = False
    rig.runner.run(0.3)
    if carried:
        rig.body.put(rig.body.scene, (0.3, 0.2, 1.0), rig.runner.now)
    real = replace(rig.rig, file=replace(rig.rig.file, driver="ros2"))
    matcher, samples = ScanMatcher(real), rig.runner.watch(Sample)
    rig.runner.run(0.6)
    said = list(matcher.start(replace(stored[-1], pose=(2.0, 1.0, 0.5)), samples[0].t))
    for sample in samples[6:]:
        said += matcher.follow_wheels(sample, sample.t)
        said += matcher.match(sample.scan, sample.t) if sample.scan else []
    pose = next(one for one in reversed(said) if hasattr(one, "theta"))
    expected = (0, 0, 0) if carried else (2.0, 1.0, 0.5)
    assert (pose.x, pose.y, pose.theta) == pytest.approx(expected, abs=0.02)
    assert any(getattr(one, "text", "") == NEW_FRAME for one in said) == carried


@given(st.integers(48, 4000), st.integers(0, 2**32))
def test_a_scan_on_the_bus_keeps_its_nearest_point_in_place(beams, seed):
    random = np.random.default_rng(seed)
    ranges = random.choice([np.nan, 3.0, 100.0], beams).astype(np.float32)
    ranges[near := random.integers(beams)] = 0.4321
    sent = scan_message(LidarScan(1.0, ranges, -3.0, 6 / beams, 0.1 / beams), (0.0, 0.0, 0.0))
    scan = lidar_scan(sent)
    assert sent.fits(ROVER)
    assert np.nanmin(scan.ranges) == pytest.approx(0.432)
    assert not (scan.ranges > 3).any()
    angle = scan.first_angle + scan.angle_step * np.nanargmin(scan.ranges)
    assert angle == pytest.approx(-3.0 + 6 * near / beams, abs=scan.angle_step / 2)


@pytest.mark.parametrize(
    ("lidar", "failure"),
    [("", None), ("crooked_deg = 180", "mount"), ("rate = 2", "lidar")],
    ids=["sound", "back to front", "slow"],
)
def test_the_doctor_checks_the_wheels_against_the_lidar(tmp_path, lidar, failure):
    init_robot(tmp_path, "khepera4", lidar=True)
    assert not (tmp_path / "arena.toml").exists()
    with (tmp_path / "rig.toml").open("a") as file:
        file.write(f"[simulator.lidar]\nleast_range = 0.05\n{lidar}\n")
    findings = list(examine(load_rig(tmp_path), lambda plan: True))
    assert [one.subject for one in findings if one.verdict == "failed"] == [failure] * bool(failure)
    assert ("travel" in [one.subject for one in findings]) == (not failure)


def test_the_dashboard_takes_its_true_distances_from_the_scan():
    rig = LidarRig(ROVER, furnished(5, 2.4), simulator={"lidar": {"crooked_deg": 0}})
    heard = [rig.runner.watch(kind) for kind in (Readings, Pose, PointCloud)]
    rig.runner.run(1.0)
    samples, _, facts = watch(rig.rig, sorted(chain(*heard), key=lambda one: one.t))
    assert len(facts["points"]["points"]) > 150
    assert samples[-1]["truth"] == pytest.approx(rig.truth[-1].distances, abs=0.03)
