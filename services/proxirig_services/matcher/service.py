"""The scan matcher: scans and wheels in; the pose, and the points around the robot, out.

The floor's frame begins where the robot stands when the service first starts.
"""

import math
from collections import deque

import numpy as np

from proxirig.bus.messages import (
    Labelled,
    LidarCalibration,
    LidarState,
    Message,
    Notice,
    Place,
    PointCloud,
    Pose,
    RangeScan,
    Readings,
    Staged,
    View,
)
from proxirig.bus.service import Outputs, Service, on
from proxirig.calibration.labels.lidar.tracking import LidarTracker
from proxirig.files.collect import lidar_scan
from proxirig.rig.config import Rig
from proxirig.world.poses import advance, compose, relative
from proxirig.world.scans import LidarScan
from proxirig.world.wheels import rolled_between
from proxirig_services.matcher.parked import ParkedView, same_view

UNMATCHED = 0.5  # s for which odometry carries the pose on
OLDEST_SCAN = 1.0  # s
BEARINGS = 180  # the nearest point of each is published
SLIP_WINDOW, SLIP_TRAVEL = 1.0, 0.04  # s, and the metres that the wheels must count within it
STILL, PARKED = 0.002, 1.0  # m/s of either wheel, and s
VIEW_STEP = 0.25  # m
ORIGIN = 0.0, 0.0, 0.0
NO_SCANS = "No fresh scan arrives, so there is no pose. Check the lidar."
NO_MATCH = "The scans do not match, so there is no pose. The lidar needs walls or furniture."
NEW_FRAME = "The robot has moved since the last run, so (0, 0) is where it stood at this start."
CARRIED = (
    "The view changed while the wheels were still, so there is no pose. If the robot was moved, "
    "`proxirig restart matcher` makes its place (0, 0)."
)


def beyond_body(scan: RangeScan, radius: float) -> LidarScan:
    """Without the returns from within this radius of the robot's centre, as from its own posts."""
    whole, (x, y, angle) = lidar_scan(scan), scan.mount
    angles = angle + whole.first_angle + whole.angle_step * np.arange(len(whole.ranges))
    whole.ranges[np.abs(complex(x, y) + whole.ranges * np.exp(1j * angles)) < radius] = np.nan
    return whole


class ScanMatcher(Service):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self._chassis = rig.chassis()
        self._readings: Readings | None = None
        self._odometry: Place = ORIGIN
        self._stored: LidarState | None = None
        self._calibration: LidarCalibration | None = None
        self._scan: RangeScan | None = None
        self._moved_at, self._parked = -math.inf, False
        self._notice = self._remark = ""
        self._begin(ORIGIN)

    def _begin(self, pose: Place) -> None:
        self._tracker: LidarTracker | None = None
        self._origin = self._pose = pose
        self._matched_at = -math.inf
        self._parked_view: ParkedView | None = None
        self._carried = False
        self._trail = deque[tuple[float, complex, complex]]()  # t, by the lidar, by the wheels
        self._extent: list[float] = []  # least x and y, greatest x and y

    def start(self, stored: Message | None, now: float) -> Outputs:
        self._started = self._scanned_at = now
        if isinstance(stored, LidarState):
            self._stored, self._calibration = stored, stored.calibration
        yield Notice(t=now, service="matcher", text="")

    @on(Staged)
    def follow_simulator(self, staged: Staged, now: float) -> None:
        """It has put the robot at an arena's start."""
        if self._tracker and staged.t > self._started + 1.0:
            self._begin((staged.arena and staged.arena.start) or ORIGIN)
        self._note_motion(now)

    @on(Readings)
    def follow_wheels(self, readings: Readings, now: float) -> Outputs:
        before, self._readings = self._readings or readings, readings
        seconds, chassis = readings.t - before.t, self._chassis
        rolled = rolled_between(before.wheels, readings.wheels, seconds, chassis.max_speed)
        if rolled and max(map(abs, rolled)) > STILL * seconds:
            self._odometry = advance(self._odometry, *chassis.velocity(*rolled))
            self._note_motion(now)
        if self._tracker:
            pose = self._tracker.add_odometry(readings.t, self._odometry)
            # While the wheels slip, only a scan moves the pose, so that control sees the stall.
            self._pose = self._pose if self._slipping() else pose
        if self._carried:
            yield from self._tell(CARRIED, now)
        elif now - self._matched_at < UNMATCHED:
            yield Pose(*self._pose, t=readings.t)
            yield from self._tell(self._remark, now)
        elif now - max(self._matched_at, self._started) > 2 * OLDEST_SCAN:
            yield from self._tell(NO_MATCH if now - self._scanned_at < 1.0 else NO_SCANS, now)

    @on(RangeScan)
    def match(self, scan: RangeScan, now: float) -> Outputs:
        if not self._readings or now - scan.t > OLDEST_SCAN:
            return
        self._scanned_at, t = now, self._readings.t
        if not self._tracker or (self._scan and self._scan.mount != scan.mount):
            self._resume(scan)
            self._tracker = LidarTracker(*self._mount_and_delay(scan), self._pose)
            self._tracker.add_odometry(t, self._odometry)
        self._scan = scan
        matched = self._tracker.add_scan(beyond_body(scan, self._chassis.radius))
        if self._parked_view:
            # The tracker alone would take the new view for a new part of the same place.
            self._carried = not self._parked_view.bears_out(scan, *self._tracker.points())
        if self._carried or not matched:
            return
        self._matched_at, self._pose = now, self._tracker.add_odometry(t, self._odometry)
        self._trail.append((t, complex(*self._pose[:2]), complex(*self._odometry[:2])))
        while t - self._trail[0][0] > SLIP_WINDOW:
            self._trail.popleft()
        yield from self._describe(self._tracker, scan, now)
        if not self._parked and now - self._moved_at > PARKED:
            self._parked, self._parked_view = True, ParkedView(scan, self._tracker.points()[1])
            yield LidarState(t=now, pose=self._pose, scan=scan, calibration=self._calibration)

    @on(Labelled)
    def take_calibration(self, labelled: Labelled, now: float) -> None:
        """The frame began with the lidar's first pose, so it turns with the corrected mount."""
        if labelled.lidar and self._scan and self._tracker:
            old, new = (
                np.array(self._mount_and_delay(self._scan)[0]),
                np.array(labelled.lidar.mount),
            )
            origin, pose = np.array(self._origin), np.array(self._pose)
            moved = relative(compose(origin, old), compose(pose, old))
            lidar = compose(compose(origin, new), moved)
            x, y, theta = compose(lidar, relative(new, np.zeros(3))).tolist()
            self._calibration, self._parked = labelled.lidar, False
            self._tracker, self._pose = None, (x, y, theta)

    def _note_motion(self, now: float) -> None:
        if not self._carried:
            self._moved_at, self._parked, self._parked_view = now, False, None

    def _resume(self, scan: RangeScan) -> None:
        """The last run's frame holds if the robot still sees what it saw where it parked."""
        if stored := self._stored:
            if same_view(stored.scan, scan):
                self._pose = stored.pose
            elif not self.rig.file.simulated:  # whose robot starts afresh each time
                self._remark = NEW_FRAME
        self._stored = None

    def _mount_and_delay(self, scan: RangeScan) -> tuple[Place, float]:
        known = self._calibration
        return (
            (known.mount, known.delay) if known and known.stated == scan.mount else (scan.mount, 0)
        )

    def _slipping(self) -> bool:
        if not self._trail:
            return False
        (_, first, first_counted), (_, last, last_counted) = self._trail[0], self._trail[-1]
        return abs(last_counted - first_counted) > max(SLIP_TRAVEL, 3 * abs(last - first))

    def _describe(self, tracker: LidarTracker, scan: RangeScan, now: float) -> Outputs:
        origin, points = tracker.points()
        offsets = points - origin
        order = np.argsort(np.abs(offsets))
        bearings = np.round(np.angle(offsets[order]) * BEARINGS / math.tau) % BEARINGS
        nearest = points[order[np.unique(bearings, return_index=True)[1]]]
        rows = np.column_stack([nearest.real, nearest.imag]).round(3)
        listed = tuple(map(tuple, rows.tolist()))
        yield PointCloud((origin.real, origin.imag), listed, scan.least_range, t=scan.t)

        body = np.add(self._pose[:2], [[-self._chassis.radius], [self._chassis.radius]])
        steps = np.vstack([rows, body, np.reshape(self._extent, (-1, 2))]) / VIEW_STEP
        extent = (
            VIEW_STEP * np.r_[np.floor(steps.min(axis=0)), np.ceil(steps.max(axis=0))]
        ).tolist()
        if extent != self._extent:
            self._extent = x1, y1, x2, y2 = extent
            yield View(t=now, outline=((x1, y1), (x2, y1), (x2, y2), (x1, y2)))

    def _tell(self, text: str, now: float) -> Outputs:
        if text != self._notice:
            self._notice = text
            yield Notice(t=now, service="matcher", text=text)
