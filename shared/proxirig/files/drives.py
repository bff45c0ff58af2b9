"""Opens a table, a recording or a bag in one form, with all that it offers for labelling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from proxirig.errors import InputError
from proxirig.files.bags.formats import is_bag
from proxirig.files.hints import Hints
from proxirig.files.logs import PoseLog, SensorLog
from proxirig.files.sources import is_recording, read_any_poses, read_sensor_log, select_sensors
from proxirig.world.arena import Arena
from proxirig.world.poses import Place
from proxirig.world.robot import Robot
from proxirig.world.scans import LidarScan

if TYPE_CHECKING:
    from proxirig.files.bags.drive import BagDrive


class LidarLog(NamedTuple):
    scans: list[LidarScan]
    odometry: PoseLog
    mount: Place | None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class OpenedDrive:
    robot: Robot
    log: SensorLog
    poses: PoseLog | None = None
    arena: Arena | None = None
    read_lidar: Callable[[], LidarLog] | None = None  # deferred, as scans are most of a bag


def open_drive(
    path: Path, robot: Robot | None, poses: Path | None, hints: Hints, *, labels: bool
) -> OpenedDrive:
    """A `robot` or `poses` that are given replace the file's own. For a bag, `poses` may name a
    topic or a frame. With `labels` off, a table's true distances are not read."""
    bag = is_bag(path)
    if bag and poses and _is_in_bag(poses, path):
        body = hints.body if poses.exists() else str(poses)
        return _open_bag(path, robot, replace(hints, body=body))
    given = read_any_poses(poses, hints) if poses else None
    if bag:
        drive = _open_bag(path, robot)
    elif is_recording(path):
        drive = _open_recording(path, robot)
    elif robot:
        drive = OpenedDrive(robot, read_sensor_log(path, robot, hints, labels=labels))
    else:
        raise InputError(f"Give --robot, the profile of the robot that recorded {path}.")
    return replace(drive, poses=given or drive.poses)


def _is_in_bag(poses: Path, bag: Path) -> bool:
    """Whether it is the bag itself, or no file's name but a topic's or a frame's."""
    return poses.samefile(bag) if poses.exists() else not poses.suffix


def _open_bag(path: Path, robot: Robot | None, pose_hints: Hints | None = None) -> OpenedDrive:
    from proxirig.files.bags.drive import BagDrive  # slow to import

    bag = BagDrive(path, robot)
    log, poses = bag.log, bag.poses(pose_hints) if pose_hints else None
    return OpenedDrive(bag.robot, log, poses, read_lidar=partial(_lidar_in, bag))


def _lidar_in(drive: "BagDrive") -> LidarLog:
    (scans, mount), log = drive.scans(), drive.log
    if drive.odometry is None:
        raise InputError(
            f"{log.source} has no odometry, which is needed to join its scans. Record /odom or /tf."
        )
    notes = tuple(note for note in drive.bag.notes if note not in log.notes)
    return LidarLog(scans, drive.odometry, mount, notes)


def _open_recording(path: Path, robot: Robot | None) -> OpenedDrive:
    from proxirig.files.collect import lidar_inputs
    from proxirig.files.recordings.drive import read_drive  # slow to import

    recorded = read_drive(path)
    robot, scanned = robot or recorded.robot, recorded.scanned
    log = select_sensors(robot, recorded.robot, recorded.log)
    lidar = (lambda: LidarLog(*lidar_inputs(recorded.robot, scanned, log))) if scanned else None
    return OpenedDrive(robot, log, recorded.poses, recorded.arena, lidar)
