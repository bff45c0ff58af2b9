"""Any ROS 2 robot that takes `cmd_vel` and gives odometry. Its lidar's scans ride with the samples.

A thread of its own takes the messages as they come, so that each has its true age.
"""

import math
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from proxirig.bus.messages import Place, RangeScan, Sample
from proxirig.bus.topics import LIFETIME
from proxirig.driver import Driver
from proxirig.errors import InputError
from proxirig.files.bags.fields import frame_of, scan_of, stamp_of
from proxirig.files.bags.frames import LEVEL, Frames
from proxirig.files.collect import scan_message
from proxirig.rig.config import RIG_FILE, Rig
from proxirig.ros.clocks import ODOMETRY
from proxirig.ros.graph import (
    Subscriptions,
    arguments_explained,
    message_class,
    require_rclpy,
    resolved,
)
from proxirig.ros.readings import LiveReadings
from proxirig.settings import Settings

DISCOVERY = 5.0  # s in which the robot's topics must appear
AWAIT_ODOMETRY, SILENCE = 0.12, 1.0  # s: in one read, and until the link counts as lost
STOPPING = 0.5  # s of zeros after a move. Then it leaves `cmd_vel` to others
TWIST, TWIST_STAMPED = "geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"


class Ros2Settings(Settings, frozen=True, kw_only=True):
    command_timeout: Annotated[float, Meta(gt=0, le=60)] | None = None  # the base's own, in s
    accept_runaway: bool = False
    cmd_vel: str = "cmd_vel"
    stamped: bool | None = None  # by default, as the base subscribes
    namespace: str = ""
    ros_args: tuple[str, ...] = ()
    lidar: tuple[float, float, float] | None = None  # x, y and degrees; by default from tf


class Ros2(Driver):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self.settings = rig.settings("link", Ros2Settings)
        self._chassis = rig.chassis()
        require_rclpy()
        self._link: RosLink | None = None
        self._wheels = self._wheels_at_open = 0.0, 0.0
        self._moved_at = -math.inf
        self._sample = Sample(t=-math.inf)

    def run_on(self, speed: float) -> float:
        timeout = self.settings.command_timeout or math.inf
        return speed * timeout + self._chassis.braking_distance(speed)

    def require_safe(self) -> None:
        if not self.settings.command_timeout and not self.runaway_accepted:
            raise InputError(
                "The rig file does not say how soon the base stops when commands cease. Set "
                f"`command_timeout` under [link] in {Path(self.rig.folder, RIG_FILE)} to the "
                "base's own, in seconds: see docs/ros.md."
            )
        super().require_safe()

    def open(self) -> None:
        self._link = RosLink(self.rig, self.settings)
        deadline = self.now() + DISCOVERY
        # A silent sensor or lidar is awaited, but it is no reason to refuse the link.
        while (lacking := self._link.connect()) or not self._link.is_complete():
            if self.now() > deadline:
                break
            time.sleep(0.05)
        if lacking:
            raise OSError(lacking)
        self._wheels_at_open, self._moved_at = self._wheels, self.now()

    def drive(self, left: float, right: float) -> None:
        self._moved_at = self.now() if left or right else self._moved_at
        if self._link and self.now() - self._moved_at < STOPPING:
            self._link.command(*self._chassis.velocity(left, right))

    def read(self) -> Sample:
        """It has the time of the newest odometry. A sensor that is overdue reads NaN."""
        assert self._link
        link, readings = self._link, self._link.readings
        with link.arrival:
            link.arrival.wait_for(
                lambda: readings.odometry_at != self._sample.clock, AWAIT_ODOMETRY
            )
            link.keep_connecting()
            clock, now, rig_now = readings.odometry_at, link.now(), self.now()
            lead = rig_now - (now - readings.clocks.offset)  # of the rig's clock over the robot's
            if rig_now - (clock + lead) > SILENCE:
                raise OSError(link.odometry_problem())
            if clock == self._sample.clock:
                return self._sample
            values = list(readings.assembler.readings)
            for sensor in readings.silences(now):
                values[sensor] = math.nan
            rolled = self._chassis.wheel_speeds(*readings.assembler.motion(clock))
            lead = min(lead, rig_now - clock)  # the robot's clock may be a little ahead
            scan = link.take_scan(lead)
        if all(map(math.isfinite, rolled)):
            self._wheels = self._wheels_at_open[0] + rolled[0], self._wheels_at_open[1] + rolled[1]
        t, wheels = clock + lead, self._wheels
        self._sample = Sample(t=t, clock=clock, values=tuple(values), wheels=wheels, scan=scan)
        return self._sample

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()


class RosLink:
    """A node in a context of its own. `arrival` guards all that its thread writes."""

    def __init__(self, rig: Rig, settings: Ros2Settings) -> None:
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.signals import SignalHandlerOptions

        self.readings, self.arrival = LiveReadings(rig.robot), threading.Condition()
        self._settings, self._base = settings, rig.robot.ros.base_frame
        self._scan_topic = (rig.robot.ros.scan or "scan") if rig.file.truth == "lidar" else None
        self._scan: tuple[float, Any] | None = None
        self._transforms: list[Any] = []
        self._mount: tuple[Place, bool] | None = None  # and whether it is upside down
        self._publisher: Any = None
        self._error: Exception | None = None

        self._context, name = rclpy.Context(), f"proxirig_{rig.file.name}".replace("-", "_")
        arguments = ["--ros-args", *settings.ros_args]
        try:
            with arguments_explained():
                signals = SignalHandlerOptions.NO  # they are the gateway's
                rclpy.init(args=arguments, context=self._context, signal_handler_options=signals)
                self._node = rclpy.create_node(
                    name, context=self._context, namespace=settings.namespace
                )
            self._cmd_vel = resolved(self._node, settings.cmd_vel)
            self._subscriptions = self._subscribe()
        except InputError:
            self._context.try_shutdown()
            raise
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self._node)
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def now(self) -> float:
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def connect(self) -> str:
        """Returns what the link still lacks, if anything."""
        with self.arrival:
            self.keep_connecting()
            if self.readings.odometry_at == -math.inf:
                return self.odometry_problem()
            if self._scan and not self._find_mount(self._scan[1]):
                return (
                    f"no fixed transform joins the lidar's frame, {frame_of(self._scan[1])}, to "
                    f"{self._base}. Publish it on /tf_static, or set `lidar` under [link]."
                )
        return "" if self._publisher else self._advertise()

    def is_complete(self) -> bool:
        with self.arrival:
            heard = not self.readings.assembler.unheard and (self._scan or not self._scan_topic)
            return bool(heard and self._publisher.get_subscription_count())

    def keep_connecting(self) -> None:
        if self._error:
            raise self._error
        self._subscriptions.connect()

    def odometry_problem(self) -> str:
        topic = self._subscriptions.names[self.readings.odometry_topic]
        if problem := self.readings.clocks.problems.get(ODOMETRY):
            return f"the odometry on {topic} is unusable: {problem}"
        return (
            f"no odometry arrives on {topic}. Check that the robot is up, ROS_DOMAIN_ID, and "
            "`odometry` under [ros] in the profile."
        )

    def command(self, v: float, omega: float) -> None:
        if not self._publisher:
            return
        twist = message = self._publisher.msg_type()
        if hasattr(message, "header"):
            t, twist, header = (
                self.now() - self.readings.clocks.offset,
                message.twist,
                message.header,
            )
            header.stamp.sec, header.stamp.nanosec = int(t), int(t % 1 * 1e9)
            header.frame_id = self._base or ""
        twist.linear.x, twist.angular.z = float(v), float(omega)
        self._publisher.publish(message)

    def take_scan(self, lead: float) -> RangeScan | None:
        """Each one once, with its time on the rig's clock."""
        if not self._scan:
            return None
        (t, message), self._scan = self._scan, None
        if not (found := self._find_mount(message)):
            raise OSError("no fixed transform gives the lidar's place")
        scan = scan_of(message)._replace(t=t + lead)
        return scan_message(scan.mirrored() if found[1] else scan, found[0])

    def close(self) -> None:
        from rclpy.duration import Duration

        if self._publisher:  # so that the last stop is not lost with the node
            self._publisher.wait_for_all_acked(Duration(seconds=LIFETIME))
        self._executor.shutdown(1.0)
        self._thread.join(1.0)
        self._node.destroy_node()
        self._context.try_shutdown()

    def _subscribe(self) -> Subscriptions:
        from rclpy.qos import DurabilityPolicy, QoSProfile

        node, readings = self._node, self.readings
        subscriptions = Subscriptions(node, [*readings.topics, readings.odometry_topic])
        for topic in readings.topics:
            subscriptions.add(topic, self._guarded(partial(readings.take, topic)), depth=32)
        subscriptions.add(readings.odometry_topic, self._guarded(self._take_odometry))
        if self._scan_topic:
            subscriptions.add(self._scan_topic, self._guarded(self._take_scan))
        if self._scan_topic and not self._settings.lidar:
            latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            kind = message_class("tf2_msgs/msg/TFMessage")
            for topic in {resolved(node, one) for one in ("tf_static", "/tf_static")}:
                node.create_subscription(kind, topic, self._transforms.append, latched)
        return subscriptions

    def _spin(self) -> None:
        from rclpy.executors import ExternalShutdownException

        try:
            with suppress(ExternalShutdownException):
                self._executor.spin()
        except Exception as error:  # the gateway's thread raises it
            self._error = error

    def _guarded(self, take: Any) -> Any:
        def callback(message: Any) -> None:
            with self.arrival:
                take(message, self.now())

        return callback

    def _take_odometry(self, message: Any, now: float) -> None:
        self._base = self._base or getattr(message, "child_frame_id", "") or "base_link"
        self.readings.take_odometry(message, now)
        self.arrival.notify()

    def _take_scan(self, message: Any, now: float) -> None:
        if not hasattr(message, "angle_increment"):
            raise InputError(f"{self._scan_topic} is no LaserScan. Set `scan` under [ros].")
        if (t := self.readings.clocks.time_of("scan", stamp_of(message), now)) is not None:
            self._scan = t, message

    def _find_mount(self, message: Any) -> tuple[Place, bool] | None:
        if stated := self._settings.lidar:
            return (stated[0], stated[1], math.radians(stated[2])), False
        if not self._mount and self._base:
            heard = [(0.0, one) for one in self._transforms]
            frames = Frames(["/tf_static"], lambda topic, most: iter(heard))
            if place := frames.placement(frame_of(message), self._base):
                if abs(place.upright) < LEVEL:
                    raise InputError("by tf the lidar is not level. Set `scan` under [ros].")
                self._mount = (place.x, place.y, place.angle), place.upright < 0
        return self._mount

    def _advertise(self) -> str:
        """A command that DDS could not deliver in time is dropped, never sent late."""
        from rclpy.duration import Duration
        from rclpy.qos import QoSProfile

        topic = self._cmd_vel
        kinds = {one.topic_type for one in self._node.get_subscriptions_info_by_topic(topic)}
        stamped = self._settings.stamped
        wanted = kinds & (
            {TWIST, TWIST_STAMPED} if stamped is None else {[TWIST, TWIST_STAMPED][stamped]}
        )
        if not wanted:
            return (
                f"nothing takes velocities on {topic}. Check `cmd_vel` and `stamped` under [link]."
            )
        if len(wanted) > 1:
            return (
                f"{topic} has readers of both Twist and TwistStamped. Set `stamped` under [link]."
            )
        qos = QoSProfile(depth=1, lifespan=Duration(seconds=LIFETIME))
        self._publisher = self._node.create_publisher(message_class(wanted.pop()), topic, qos)
        return ""
