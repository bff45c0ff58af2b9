"""Labels from a simulated lidar against the exact distances, and from real ones against tf."""

import re
from dataclasses import replace

import numpy as np
import pytest

import proxirig
from proxirig.calibration.dataset import Dataset, load_dataset, save_dataset
from proxirig.calibration.labels import label_with_lidar
from proxirig.calibration.labels.lidar.tracking import LidarTracker
from proxirig.calibration.labels.remarks import remarks_on
from proxirig.calibration.methods.training_set import training_set_from
from proxirig.calibration.training import train
from proxirig.errors import InputError
from proxirig.files.bags.drive import BagDrive
from proxirig.files.logs import PoseLog
from proxirig.world.arena import Arena, box
from proxirig.world.poses import compose, placements, wrap
from proxirig.world.rays import Scene
from proxirig.world.robot import Mount, Robot, Sensor
from proxirig_services.simulator.sensors.lidar import SimulatedLidar
from tests.bench.robots.motion import STEP, Path
from tests.bench.robots.rooms import Room
from tests.calibration.methods.conftest import in_haste
from tests.support.bags import EPOCH, writing_bag
from tests.support.lidar_drives import LidarRobot
from tests.support.quick import short_baseline

LIDAR = {"rate": 5, "beams": 240, "position": (0.03, -0.02)}


@pytest.fixture(scope="module")
def drive():
    return LidarRobot("tof_ring", 1).drive(30, **LIDAR)


def assert_true(dataset, truth, known=0.95):
    errors = (dataset.labels - truth)[np.isfinite(dataset.labels)]
    assert len(errors) > known * truth.size
    assert np.median(np.abs(errors[errors != 0])) < 0.004
    assert np.mean(errors > 0.05) < 0.01
    assert np.mean(errors < -0.05) < 0.02


def assert_mount(fit, mount, delay):
    assert fit.mount[:2] == pytest.approx(mount[:2], abs=0.006)
    assert abs(wrap(fit.mount[2] - mount[2])) < np.radians(0.6)
    assert fit.delay == pytest.approx(delay, abs=0.008)


def room_of(*walls):
    count = len(walls)
    return Room(Arena(walls=walls), np.ones(count), np.full(count, 0.5))


@in_haste()
@short_baseline()
def test_a_bag_needs_nothing_else_to_train_predict_and_evaluate(drive, tmp_path):
    with writing_bag(path := tmp_path / "drive") as bag:
        bag.drive(drive)
    proxirig.profile(path, profile := tmp_path / "robot.toml")
    profile.write_text(re.sub("reach = .*", "reach = 0.8", profile.read_text()))
    dataset = proxirig.label(path, robot=profile)
    np.testing.assert_allclose(dataset.log.t, EPOCH + drive.log.t, rtol=0, atol=1e-6)
    assert_true(dataset, drive.log.distances)
    assert_mount(dataset.lidar.fit, drive.lidar.true_mount, 0.06)

    save_dataset(dataset, tmp_path / "dataset.npz")
    loaded = load_dataset(tmp_path / "dataset.npz")
    assert loaded.lidar.fit == dataset.lidar.fit
    casts = (one.lidar.map.cast(one.log.t, one.poses, 1.0) for one in (loaded, dataset))
    np.testing.assert_array_equal(*casts)

    summary = proxirig.train(path, tmp_path / "out", method="table")
    assert "The lidar sits at" in summary.remarks[0]
    assert "The lidar's map" in (tmp_path / "out/report.html").read_text()
    model = proxirig.load_model(tmp_path / "out")
    assert model.info.robot.sensors[0].topic == "/s0"
    assert len(proxirig.predict(model, path)[0]) == len(drive.log.t)
    assert proxirig.evaluate(model, path).mape < 20


def test_a_topic_of_poses_serves_as_a_tracker(tmp_path):
    arena = Arena(walls=box(1.6, 1.2))
    drive = LidarRobot("tof_ring", 6).drive(40, room_of(*arena.walls), rate=None)
    with writing_bag(path := tmp_path / "drive.bag") as bag:
        bag.drive(drive)
        for t in np.arange(0.3, 40.7, 0.25).tolist():
            bag.pose("/amcl_pose", t, drive.path.at(t))
    (tmp_path / "arena.toml").write_text(f"walls = {[list(wall) for wall in arena.walls]}")
    dataset = proxirig.label(path, poses="/amcl_pose", arena=tmp_path / "arena.toml")
    errors = np.minimum(dataset.labels, 0.8) - drive.log.distances
    assert dataset.trusted.mean() > 0.9
    assert np.abs(errors[dataset.trusted]).mean() < 0.01


def test_an_unstated_lidar_that_is_upside_down_backwards_and_very_late():
    drive = LidarRobot("tof_ring", 2).drive(30, angle_deg=140, delay=0.45, **LIDAR)
    # Listing the beams in reverse under the same angles mirrors the scan, and its order in time.
    scans = [scan._replace(ranges=scan.ranges[::-1]) for scan in drive.scans]
    dataset = drive.labelled(scans=scans, mount=None)
    assert dataset.lidar.fit.mirrored
    assert dataset.lidar.fit.sweep == pytest.approx(-0.2, abs=0.01)
    assert_mount(dataset.lidar.fit, drive.lidar.true_mount, 0.45)
    assert_true(dataset, drive.log.distances)


def test_the_data_overrule_a_wrong_transform_and_the_robot_s_own_posts_are_ignored(drive):
    scans = [scan._replace(ranges=scan.ranges.copy()) for scan in drive.scans]
    for scan in scans:
        scan.ranges[[30, 31, 32, 150, 151]] = 0.13
    dataset = drive.labelled(scans=scans, mount=(0.0, 0.0, np.pi))
    assert_mount(dataset.lidar.fit, drive.lidar.true_mount, 0.06)
    assert_true(dataset, drive.log.distances)


def test_rays_behind_the_lidar_or_within_its_least_range_are_labelled_from_memory():
    drive = LidarRobot("tof_ring", 1).drive(30, field_deg=180, least_range=0.25, **LIDAR)
    dataset, truth = drive.labelled(), drive.log.distances
    assert_true(dataset, truth, known=0.7)
    known = np.isfinite(dataset.labels)
    assert known[:, np.abs([ray.angle_deg for ray in drive.robot.rays]) > 90].mean() > 0.6
    assert known[truth < 0.15].mean() > 0.6


@pytest.fixture(scope="module")
def corridor():
    """Straight along a corridor whose ends are out of the lidar's range."""
    t = np.arange(0, 14, STEP)
    path = Path(t, np.outer(t, [0.3, 0, 0]), 0.3 * t)
    room = room_of(*box(40, 1.0))
    return LidarRobot("tof_ring", 3).drive(
        12, room, path=path, crooked_deg=0, most_range=4, **LIDAR
    )


def test_what_the_lidar_did_not_see_is_unknown_never_free(corridor):
    """The right wall is black, so its beams never return."""
    scans = [scan._replace(ranges=scan.ranges.copy()) for scan in corridor.scans]
    for scan in scans:
        scan.ranges[: len(scan.ranges) // 2] = np.nan
    dataset = corridor.labelled(scans=scans)
    sides = np.sin(placements(corridor.robot, corridor.robot.rays)[:, 2])
    assert np.isnan(dataset.labels[:, sides < -0.1]).all()
    left = dataset.labels[:, sides > 0.1]
    assert np.isfinite(left).mean() > 0.9
    assert np.nanmax(np.abs(left - corridor.log.distances[:, sides > 0.1])) < 0.02
    assert np.hypot(*np.ptp(dataset.poses, axis=0)[:2]) == pytest.approx(3.6, rel=0.05)


def test_rows_far_from_any_scan_are_not_trusted(drive):
    dataset = drive.labelled(scans=[scan for scan in drive.scans if not 10 < scan.t < 16])
    assert not dataset.trusted[(drive.log.t > 11.2) & (drive.log.t < 14.8)].any()
    assert_true(dataset, drive.log.distances, known=0.75)


def test_a_passer_by_leaves_no_trail(corridor):
    def walker(t):
        return Scene(Arena(walls=corridor.room.arena.walls, cylinders=((5 - 0.8 * t, 0.3, 0.1),)))

    lidar = SimulatedLidar(corridor.lidar, np.random.default_rng(0))
    starts = np.arange(0.3, 12.5, 0.2).tolist()
    dataset = corridor.labelled(scans=[lidar.scan(walker(t), t, corridor.path.at) for t in starts])
    robot, t = corridor.robot, corridor.log.t
    truth = np.array([walker(at).true_distances(robot, corridor.path.at(at)) for at in t])
    assert (truth < corridor.log.distances).sum() > 5
    assert not (np.abs(dataset.labels - truth) > 0.05).any()
    assert np.isfinite(dataset.labels[t > 7]).mean() > 0.75


GLASS = ((0.55, -0.9, 0.55, 0.9),)
LOW_BOX = tuple(tuple(np.add(wall, [0.4, 0.1, 0.4, 0.1]).tolist()) for wall in box(0.5, 0.6))


@in_haste()
@pytest.mark.parametrize(
    ("design", "unseen"), [("rover", GLASS), ("tof_ring", LOW_BOX), ("sharps", LOW_BOX)]
)
@short_baseline()
def test_what_the_lidar_misses_does_not_teach_the_model_to_ignore_near_readings(design, unseen):
    walls, drawn = box(2.6, 1.8), LidarRobot(design, 4)
    drive = drawn.drive(60, room_of(*walls, *unseen), seen=Scene(Arena(walls=walls)), **LIDAR)
    dataset, truth, robot = drive.labelled(), drive.log.distances, drive.robot
    poses = drive.path.at(drive.log.t)
    naive = Scene(Arena(walls=walls)).true_distances(robot, poses)
    missed = truth < 0.6 * naive
    assert missed.mean() > 0.03
    assert np.isfinite(dataset.labels[missed]).mean() < 0.05
    assert np.isfinite(dataset.labels[truth == naive]).mean() > 0.75
    assert any("glass or a low obstacle" in remark for remark in remarks_on(dataset))
    if design != "tof_ring":
        return

    # The sensor models, which the default method learns from, give as few false near readings as
    # they do when they are fitted to the whole room. The table misses no more of the box.
    exact = Dataset(robot, drive.log, truth, truth[:, 0] > 0, poses, drive.room.arena)
    unaware = replace(exact, labels=naive, arena=Arena(walls=walls))
    own, best, worst = (_false_near_readings(one) for one in (dataset, exact, unaware))
    assert own < best + 0.01 < worst
    estimates = [train([one], "table").estimates[0].distance for one in (dataset, exact)]
    own, best = (np.mean(one[missed] > truth[missed] + robot.reach / 8) for one in estimates)
    assert own < best + 0.03


def _false_near_readings(dataset):
    log = training_set_from([dataset], 0).synthetic.generate(
        2000, 100, np.random.default_rng(0), False
    )
    return np.mean(log.readings[log.distances >= 0.8] < 400)


def test_scans_of_another_drive_are_refused(drive):
    other = LidarRobot("tof_ring", 5).drive(30, rate=None)
    with pytest.raises(InputError, match="scans follow the odometry in only"):
        drive.labelled(odometry=other.odometry)


def test_a_robot_that_stands_still_needs_a_transform(drive):
    scans = [drive.scans[0]._replace(t=scan.t, least_range=0.02) for scan in drive.scans]
    still = {"scans": scans, "odometry": PoseLog(drive.odometry.t, 0 * drive.odometry.poses)}
    with pytest.raises(InputError, match="moves too little"):
        drive.labelled(mount=None, **still)
    assert drive.labelled(**still).lidar.fit.mount == drive.lidar.stated_mount


def test_the_live_pose_stays_true_while_the_odometry_drifts(drive):
    true = drive.path.at(drive.odometry.t)
    tracker, scans = LidarTracker(drive.lidar.true_mount, 0.06, tuple(true[0])), [*drive.scans]
    poses = []
    for t, pose in zip(drive.odometry.t.tolist(), drive.odometry.poses * 1.03, strict=True):
        poses.append(tracker.add_odometry(t, tuple(pose)))
        if scans and t > scans[0].t + 0.2:
            assert tracker.add_scan(scans.pop(0))
    assert np.hypot(*(poses - true).T[:2]).max() < 0.05
    assert np.hypot(*(compose(true[0], drive.odometry.poses * 1.03) - true).T[:2]).max() > 0.1


def test_a_real_lidar_is_found_where_its_transform_has_it(data):
    sensor = Sensor(name="s", kind="tof", angle_deg=0, topic="/odom", field="twist.twist.linear.z")
    robot = Robot(name="r", reach=1, sensors=(sensor,), rays=(Mount(name="d", angle_deg=0),))
    drive = BagDrive(data / "ros_bags/trace1", robot)
    scans, stated = drive.scans()
    fit = label_with_lidar(robot, drive.log, scans, drive.odometry).lidar.fit
    assert fit.mount == pytest.approx(stated, abs=0.025)


def test_the_pioneer_s_side_sonars_agree_with_its_lidar(data):
    folder = data / "pioneer"
    dataset = proxirig.label(folder / "drive.bag", robot=folder / "robot.toml", tell=print)
    echoes = np.where(dataset.log.readings < 3, dataset.log.readings, np.nan)
    errors = (echoes - dataset.labels)[:, [0, 7]]
    assert BagDrive(folder / "drive.bag", dataset.robot).scans()[1] == pytest.approx(
        dataset.lidar.fit.mount
    )
    assert np.isfinite(dataset.labels).mean() > 0.9
    assert np.nanmedian(np.abs(errors), axis=0).max() < 0.04
