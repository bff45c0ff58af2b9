"""Profiles and poses, from written bags and from real ones."""

import math
import re

import numpy as np
import pytest

import proxirig
from proxirig import Hints
from proxirig.calibration.actions.reading import read_examples
from proxirig.errors import InputError
from proxirig.files.bags.drive import BagDrive
from proxirig.files.sources import read_any_poses, read_sensor_log
from proxirig.odometry.clips import Clip
from proxirig.odometry.reference import read_reference
from proxirig.world.poses import compose, relative, wrap
from proxirig.world.robot import Mount, Robot, Sensor, load_robot
from proxirig.world.scans import LidarScan
from tests.support.bags import EPOCH, writing_bag

T = (np.arange(50) / 10).tolist()


def profiled(bag, folder):
    notes = []
    proxirig.profile(bag, folder / "robot.toml", tell=notes.append)
    return folder / "robot.toml", "\n".join(notes)


@pytest.mark.parametrize("name", ["a.bag", "a"])
def test_a_profile_places_what_tf_fixes_and_lists_the_rest(name, tmp_path):
    with writing_bag(tmp_path / name) as bag:
        bag.transform(0, "r1/base_link", "r1/mast", (0.1, 0, math.pi / 2))
        bag.transform(0, "/r1/mast", "/r1/left", (0.2, 0, 0))
        bag.transform(0, "r1/base_link", "r1/cliff", (0.2, 0, 0, 1.5))
        bag.transform(0, "r1/base_link", "r1/ring", (0, 0, 0, 0, math.pi))
        for t in T:
            for robot in ("r0", "r1"):
                bag.odometry(f"/{robot}/odom", t, (t * int(robot[1]), 0, 0), f"{robot}/base_link")
            bag.transform(t, "r1/base_link", "r1/servo", (0.1, 0, t), "/tf")
            for frame, x in (("a", 0.2), ("b", -0.2)):
                bag.transform(t, "r1/base_link", frame, (x, 0, (x < 0) * math.pi), "/tf")
                bag.range("/r1/shared", t, abs(x + 1), frame, light=True, limits=(0, 2))
            for topic in ("left", "cliff", "servo", "loose"):
                bag.range(f"/r1/{topic}", t, math.inf if t else 1, f"r1/{topic}", limits=(0, 2.55))
            bag.scan("/r1/ir", LidarScan(t - 0.1, np.float32([1, 2]), 0, 0.5), "r1/ring", most=1024)
    path, notes = profiled(tmp_path / name, tmp_path)
    robot = load_robot(path)
    assert [(s.name, s.kind, s.angle_deg, s.position) for s in robot.sensors] == [
        ("ir_0", "infrared", 0, (0, 0)),
        ("ir_1", "infrared", -28.65, (0, 0)),
        ("left", "sonar", 90, (0.1, 0.2)),
        ("a", "tof", 0, (0.2, 0)),
        ("b", "tof", 180, (-0.2, 0)),
    ]
    assert (robot.reach, robot.ros.odometry, len(robot.rays)) == (2.55, "/r1/odom", 5)
    assert re.findall(r"Not placed: (\S+):", notes) == ["/r1/cliff", "/r1/loose", "/r1/servo"]
    log = read_sensor_log(tmp_path / name, robot)
    np.testing.assert_allclose(log.readings[-1], [1, 2, 2.55, 1.2, 0.8], rtol=1e-6)
    np.testing.assert_allclose(log.wheels[5:, 0], log.t[5:] - EPOCH, atol=1e-4)
    with pytest.raises(InputError, match="--force"):
        profiled(tmp_path / name, tmp_path)


def test_the_create_3_needs_no_profile_and_its_readings_may_change_order(tmp_path):
    with writing_bag(tmp_path / "a", "sqlite3") as bag:
        frames = {"ir_intensity_left": 30, "ir_intensity_right": 500}
        for number, frame in enumerate(frames):
            bag.transform(0, "base_link", frame, (0.15, 0, 0.5 - number))
        for row, t in enumerate(T):
            bag.transform(t, "odom", "base_link", (0, 0, t), "/tf")
            each = [
                bag.make("irobot_create_msgs/IrIntensity", bag.header(t, frame), value)
                for frame, value in frames.items()
            ]
            kind = "irobot_create_msgs/IrIntensityVector"
            bag.add("/ir_intensity", t, bag.make(kind, bag.header(t), each[:: (-1) ** row]))
    drive = BagDrive(tmp_path / "a")
    assert drive.robot.sensor_names == list(frames)
    assert (drive.log.readings == [30, 500]).all()
    assert np.diff(drive.log.wheels[-1]) / drive.robot.axle == pytest.approx(T[-1])


def test_a_profile_serves_in_another_namespace_and_without_its_odometry(tmp_path):
    for name in ("r1", "r2", "r3"):
        with writing_bag(tmp_path / name) as bag:
            bag.transform(0, f"{name}/base_link", f"{name}/front", (0.1, 0, 0))
            for t in T:
                bag.range(f"/{name}/sonar/front", t, int(name[1]), f"{name}/front")
                if name != "r3":
                    bag.odometry(f"/{name}/odom", t, (t, 0, 0), f"{name}/base_link")
    robot = load_robot(profiled(tmp_path / "r1", tmp_path)[0])
    other, still = (read_sensor_log(tmp_path / name, robot) for name in ("r2", "r3"))
    assert (other.readings[0, 0], other.wheels[-1, 0]) == pytest.approx((2, T[-1]))
    assert (still.readings[0, 0], still.wheels) == (3, None)
    assert "the profile's odometry" in still.notes[-1]


def test_a_hostile_name_stays_text(tmp_path):
    with writing_bag(tmp_path / "a") as bag:
        bag.transform(0, "base_link", "good", (0.1, 0, 0))
        bag.range('/x"y', 0, 1, "good")
        bag.range("/z", 0, 1, 'bad"\nreach = 9')
    robot = load_robot(profiled(tmp_path / "a", tmp_path)[0])
    assert (robot.reach, [sensor.topic for sensor in robot.sensors]) == (3, ['/x"y'])


def test_poses_from_a_topic_or_from_tf(tmp_path):
    t = np.array(T)
    odometry, drift = np.column_stack([np.sin(t), 1 - np.cos(t), t]), np.array([1, 2, 0.5])
    true = compose(drift, odometry)
    with writing_bag(path := tmp_path / "a") as bag:
        bag.transform(0, "base_link", "front", (0.1, 0, 0))
        for row, at in enumerate(T):
            bag.range("/front", at, 1, "front")
            bag.transform(at, "odom", "base_link", odometry[row], "/tf")
            if row % 4 == 0:
                bag.transform(at, "map", "odom", drift, "/tf")
                bag.pose("/amcl_pose", at, true[row])

    def same(log, wanted):
        errors = relative(log.poses, wanted)
        return np.abs([*errors.T[:2], wrap(errors[:, 2])]).max() < 1e-5

    assert same(read_any_poses(path), true)
    assert same(read_any_poses(path, Hints(body="amcl_pose")), true[::4])
    assert same(read_any_poses(path, Hints(body="odom:front")), compose(odometry, np.r_[0.1, 0, 0]))
    assert same(BagDrive(path).poses(Hints(body="/amcl_pose")), true[:-1])
    with pytest.raises(InputError, match="For --body it has: /amcl_pose, base_link"):
        read_any_poses(path, Hints(body="robot"))


def test_the_pioneer_s_bag_gives_the_rows_of_its_table(data):
    robot = load_robot(data / "pioneer/robot.toml")
    bag, table = (
        read_sensor_log(data / "pioneer" / n, robot) for n in ("drive.bag", "labelled.csv")
    )
    np.testing.assert_allclose(bag.t, table.t, rtol=0, atol=1e-4)
    np.testing.assert_allclose(bag.readings, table.readings, atol=1e-6)
    np.testing.assert_allclose(bag.wheels[5:], table.wheels[5:], atol=0.005)


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("three_sonars.bag", 199, [1.0, 0.22, 0.77]),
        ("sonars_as_int_array.bag", 164, [72]),
        ("infrared_as_scan.bag", 477, []),
    ],
)
def test_a_real_bag_reads_by_its_own_profile_once_uncommented(data, tmp_path, name, rows, first):
    path, notes = profiled(data / "ros_bags" / name, tmp_path)
    assert "Not placed" in notes
    with pytest.raises(InputError, match="Run `proxirig profile"):
        proxirig.label(data / "ros_bags" / name)
    path.write_text(re.sub(r"(?m)^# (\[\[|\w+ = )", r"\1", path.read_text()))
    log = read_sensor_log(data / "ros_bags" / name, load_robot(path))
    assert len(log.t) == rows
    assert np.isfinite(log.readings).all()
    assert log.readings[0, : len(first)] == pytest.approx(first)


def test_a_bag_is_a_log_for_action_models_and_for_a_camera_s_travel(data):
    bag = data / "pioneer/drive.bag"
    examples = read_examples(bag, None)
    assert examples.values.shape == (580, 8)
    assert [examples.actions[row] for row in (50, 140, 190, 215)] == [
        "",
        "forward",
        "left",
        "right",
    ]
    reference = read_reference(
        bag, Clip(data / "drive.mp4", 10), None, Hints(), np.arange(580) / 10
    )
    assert reference.kind == "wheels"
    assert np.ptp(reference.travel) == pytest.approx(14.4, abs=0.5)


def test_a_missing_topic_is_named_with_those_that_there_are(data):
    sensor = Sensor(name="s", kind="sonar", angle_deg=0, topic="/sonars")
    robot = Robot(name="r", reach=1, sensors=(sensor,), rays=(Mount(name="d", angle_deg=0),))
    with pytest.raises(InputError, match=r"no messages on `/sonars`.*/scan, /sonar, /tf"):
        read_sensor_log(data / "pioneer/drive.bag", robot)


def test_amcl_s_topic_and_its_transform_agree_in_a_real_bag(data):
    path = data / "ros_bags/nav2_turtlebot.mcap"
    dense, sparse = read_any_poses(path), read_any_poses(path, Hints(body="/amcl_pose"))
    nearest = dense.poses[dense.t.searchsorted(sparse.t).clip(max=len(dense.t) - 1)]
    assert len(dense.t) > 2000
    assert np.median(np.hypot(*(nearest - sparse.poses).T[:2])) < 0.05


def test_sparse_poses_are_filled_in_truly_though_the_sensors_have_another_clock(tmp_path):
    def path(t):
        return np.array([0.3 * np.sin(2 * t), 0 * t, 0 * t]).T

    with writing_bag(tmp_path / "bag") as bag:
        for step, t in enumerate((np.arange(200) / 10).tolist()):
            bag.range("/sonar", t, 1.0, stamp=EPOCH + t - 1.5)
            bag.odometry("/odom", t, path(t).tolist())
            if step % 10 == 0:
                bag.pose("/amcl_pose", t, path(t).tolist())
    poses = BagDrive(tmp_path / "bag", placed=False).poses(Hints(body="/amcl_pose"))
    assert len(poses.t) > 150
    assert poses.poses == pytest.approx(path(poses.t - EPOCH), abs=1e-3)
