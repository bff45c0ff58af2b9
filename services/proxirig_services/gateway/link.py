"""The thread that runs a driver: it reconnects, and begins and ends by stopping the motors."""

import threading
import time
from contextlib import suppress

from proxirig.bus.messages import Message, Wheels
from proxirig.bus.ports import ThreadedPort
from proxirig.bus.topics import expiry
from proxirig.driver import ENTRY_POINTS, Driver
from proxirig.errors import InputError
from proxirig.rig.config import Rig

RETRY = 0.25


def load_driver(rig: Rig) -> Driver:
    from importlib.metadata import entry_points

    offered = entry_points(group=ENTRY_POINTS)
    if rig.file.driver not in offered.names:
        known = ", ".join(["simulator", *sorted(offered.names)])
        raise InputError(f'There is no driver "{rig.file.driver}". Choose from: {known}.')
    driver: Driver = offered[rig.file.driver].load()(rig)
    return driver


def halt(driver: Driver) -> None:
    """Stop an open driver's motors and close it."""
    try:
        driver.drive(0.0, 0.0)
    finally:
        driver.close()


class Link(ThreadedPort):
    def __init__(self, driver: Driver) -> None:
        super().__init__("gateway", "The link to the robot is back.")
        driver.require_safe()
        self._driver = driver
        self._wheels = Wheels(t=0.0, left=0.0, right=0.0)
        self._news = threading.Event()

    def send(self, message: Message) -> None:
        if isinstance(message, Wheels):
            changed = (message.left, message.right) != (self._wheels.left, self._wheels.right)
            self._wheels = message
            if changed:
                self._news.set()

    def close(self) -> None:
        self._closing.set()
        self._news.set()
        super().close()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._driver.open()
                self._driver.drive(0.0, 0.0)  # a predecessor may have died with the motors on
                self._exchange()
            except Exception as error:  # even a driver's bug must end with the motors stopped
                self._report(f"No link to the robot: {error}")
            with suppress(Exception):
                halt(self._driver)
            self._closing.wait(RETRY)

    def _exchange(self) -> None:
        next_read = time.monotonic()
        while not self._closing.is_set():
            self._news.clear()
            wheels, now = self._wheels, time.monotonic()
            # Checked again here, in case the event loop is what has stuck.
            self._driver.drive(*((wheels.left, wheels.right) if now < expiry(wheels) else (0, 0)))
            if now >= next_read:
                next_read = max(next_read + self._driver.period, now)
                sample = self._driver.read()
                if not sample.fits(self._driver.rig.robot):
                    raise OSError(f"it sent {len(sample.values)} readings, unlike its profile")
                self._emit(sample)
                self._report("")
            self._news.wait(max(0.0, next_read - time.monotonic()))
