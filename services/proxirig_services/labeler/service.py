"""The labeler service: it collects a drive, guides it, and at its end labels it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from proxirig.arrays import Floats
from proxirig.atomic import write_atomically
from proxirig.bus.messages import (
    Coverage,
    Drive,
    Fence,
    Labelled,
    LidarCalibration,
    Outline,
    Pose,
    RangeScan,
    Readings,
    Task,
)
from proxirig.bus.orders import LONGEST_DRIVE, Driven, Survey
from proxirig.bus.service import Emit, Job, Outputs, Service, every, on
from proxirig.calibration import labels
from proxirig.calibration.coverage import CELLS
from proxirig.calibration.dataset import Dataset, save_dataset
from proxirig.errors import InputError
from proxirig.files.collect import join_drives, lidar_inputs, pose_log, sensor_log
from proxirig.rig.config import Rig
from proxirig.world.poses import wrap
from proxirig_services.labeler.handover import last_pose, odometry_errors
from proxirig_services.labeler.planner import CoveragePlanner

ENOUGH = 0.97  # of the coverage that the arena allows
SHORTEST_DRIVE = 60.0
RECENT = 30  # updates whose places count as just visited
LABELLED_BY = {"tracker": "label_drive", "pen": "label_in_pen", "lidar": "label_with_lidar"}


class Collection(Struct):
    order: Survey
    fence: Outline | None
    exposure: Floats
    begun: float | None = None
    readings: list[Readings] = field(default_factory=list)
    poses: list[Pose] = field(default_factory=list)
    scans: list[RangeScan] = field(default_factory=list)
    counted: int = 0  # of the poses
    visited: list[tuple[float, float]] = field(default_factory=list)


class LabelerState(Struct):
    fence: Outline | None = None
    drive: Collection | None = None


class Labeler(Service):
    state: LabelerState
    wakes_for_messages = False

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self.state = LabelerState()
        # This imports it, so that a missing extra is reported before a drive and not after.
        getattr(labels, LABELLED_BY[rig.file.truth])
        self._planner: CoveragePlanner | None = None

    @on(Survey)
    def prepare(self, order: Survey, now: float) -> Outputs:
        if not order.arena.obstacle_count and self.rig.file.truth != "lidar":
            raise InputError("The arena has no walls or cylinders to measure distances to.")
        if not all(one.fits(self.rig.robot) for part in order.earlier for one in part.readings):
            raise InputError("The earlier drive has other sensors than this robot.")
        if self.rig.file.tracked and any(len(part.poses) < 2 for part in order.earlier):
            raise InputError("The earlier drive has no poses.")
        exposure = np.zeros((len(self.rig.robot.sensors), CELLS))
        self.state.drive, self._planner = Collection(order, self.state.fence, exposure), None
        yield Drive(t=now, task=order.task, arena=order.arena, earlier=_earlier_seconds(order))

    @on(Fence)
    def take_fence(self, fence: Fence, now: float) -> None:
        self.state.fence = fence.outline

    @on(Readings)
    def take_readings(self, readings: Readings, now: float) -> None:
        if (drive := self.state.drive) and drive.begun is not None:
            drive.readings.append(readings)

    @on(RangeScan)
    def take_scan(self, scan: RangeScan, now: float) -> None:
        drive = self.state.drive
        if drive and drive.begun is not None and self.rig.file.truth == "lidar":
            drive.scans.append(scan)

    @on(Pose)
    def take_pose(self, pose: Pose, now: float) -> None:
        if (drive := self.state.drive) and drive.begun is not None and self.rig.file.tracked:
            drive.poses.append(pose)

    @on(Task)
    def follow_task(self, task: Task, now: float) -> Outputs:
        if not (drive := self.state.drive):
            return
        if task.id != drive.order.task:
            if drive.begun is not None:  # another task has taken the robot
                self.state.drive = None
        elif task.state == "running":
            drive.begun = now if drive.begun is None else drive.begun
        else:
            self.state.drive = None
            if task.state == "done":
                yield Job(partial(self._label, drive, now))

    @every(0.5)
    def guide(self, now: float) -> Outputs:
        drive = self.state.drive
        if not drive or drive.begun is None:
            return
        if now - drive.begun > LONGEST_DRIVE + 10:  # control must have died
            self.state.drive = None
            return
        if not drive.poses:  # with no tracker, control finds its own way
            return
        self._planner = planner = self._planner or CoveragePlanner(
            self.rig.robot, drive.order.arena, drive.fence, self.rig.file.seed
        )
        earlier = [] if drive.visited else [part.poses for part in drive.order.earlier]
        for poses in (*earlier, drive.poses[drive.counted :]):
            drive.exposure = drive.exposure + self._exposure(poses, planner)
        drive.counted = len(drive.poses) - 1
        driven = now - drive.begun + _earlier_seconds(drive.order)
        pose, share = drive.poses[-1], planner.share(drive.exposure)
        drive.visited = [*drive.visited[-RECENT:], (pose.x, pose.y)]
        targets = planner.targets(pose, drive.exposure, np.array(drive.visited), drive.counted)
        yield Coverage(
            t=pose.t,
            task=drive.order.task,
            share=share,
            enough=share >= ENOUGH and driven >= SHORTEST_DRIVE,
            origin=(pose.x, pose.y),
            clearance=float(planner.clearance(np.array([pose.x, pose.y]))),
            targets=tuple(targets),
        )

    def _exposure(self, poses: Sequence[Pose], planner: CoveragePlanner) -> Floats:
        """Time at a standstill does not count."""
        rows = np.array([(p.t, p.x, p.y, p.theta) for p in poses])
        dt, dx, dy, turn = np.diff(rows, axis=0).T
        moving = (np.hypot(dx, dy) > 0.02 * dt) | (np.abs(wrap(turn)) > 0.25 * dt)
        return planner.exposure(rows[1:, 1:], dt.clip(0, 0.2) * moving)

    def _label(self, drive: Collection, now: float, emit: Emit) -> None:
        order = drive.order
        path = self.rig.calibrations / order.task / "dataset.npz"
        like = path.with_name("like.onnx")
        result = partial(
            Labelled, t=now, task=order.task, method=order.method, validates=order.validates
        )
        try:
            latest = Driven(tuple(drive.readings), tuple(drive.poses), tuple(drive.scans))
            whole = join_drives([*order.earlier, latest])
            dataset = self._dataset(whole, order)
            self.rig.require_folder()
            save_dataset(dataset, path)
            if order.like:
                write_atomically(like, order.like)
        except (InputError, OSError) as error:
            emit(result(error=str(error)))
        else:
            found = result(dataset=str(path), like=str(like) if order.like else "")
            if dataset.pen:
                errors = odometry_errors(dataset.pen, self.rig.chassis().axle)
                found = replace(found, pose=last_pose(dataset, order.arena), errors=errors)
            if dataset.lidar:
                fit, stated = dataset.lidar.fit, whole.scans[-1].mount
                found = replace(found, lidar=LidarCalibration(stated, fit.mount, fit.delay))
            emit(found)

    def _dataset(self, drive: Driven, order: Survey) -> Dataset:
        robot, log = self.rig.robot, sensor_log(drive.readings, "the drive")
        arena = order.arena
        match self.rig.file.truth:
            case "tracker":
                poses = pose_log(drive.poses, "the tracker", robot)
                return labels.label_drive(robot, log, poses, arena)
            case "pen":
                return labels.label_in_pen(robot, log, arena, may_be_short=bool(order.like))
            case "lidar":
                return labels.label_with_lidar(robot, log, *lidar_inputs(robot, drive, log))


def _earlier_seconds(order: Survey) -> float:
    return sum(part.seconds for part in order.earlier)
