"""The Thymio's driver on the Playground, over links that are shared, serial or lost."""

import math
import multiprocessing
import os
import select
import signal
import socket
import subprocess
import tempfile
import threading
import time
import tty
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
from PIL import Image

from proxirig.world.arena import Arena, box
from proxirig_services.gateway.drivers.thymio import TCP_PORT
from tests.support.playground import FRONT, ROBOT, address, connected, listens, playground
from tests.support.rigs import eventually

SWITCH_PORT = 33400
START, CUT = 0.13, 0.115  # metres from the front sensor to the wall
AFTERMATH = 1.5  # seconds, in which a robot with no watchdog would reach the wall


@contextmanager
def serial_port(tcp_port):
    """A pseudo-terminal that leads to this port, and a function that pulls its cable."""
    cable, port = os.openpty()
    tty.setraw(port)
    pulled = threading.Event()

    def relay():
        with socket.create_connection(("127.0.0.1", tcp_port)) as robot:
            robot.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not pulled.is_set():
                ready = select.select([cable, robot], [], [], 0.05)[0]
                if cable in ready:
                    robot.sendall(os.read(cable, 4096))
                if robot in ready:
                    os.write(cable, robot.recv(4096))
        os.close(cable)

    (thread := threading.Thread(target=relay)).start()
    try:
        yield os.ttyname(port), pulled.set
    finally:
        pulled.set()
        thread.join()
        os.close(port)


def wall_distance(sample):
    """Enki's own response curve, inverted. It holds for the front sensor square to a wall."""
    return (0.03 + math.sqrt(max(0.0, 73 * (4505 / sample.values[2] - 1)))) / 100


def _keep_sending(driver, delay=0.0):
    time.sleep(delay)
    for _ in range(20):
        with suppress(OSError):
            driver.drive(ROBOT.max_speed, ROBOT.max_speed)
        time.sleep(0.05)


LOSSES = {
    "the connection closes": lambda driver, pull: driver.close(),
    "the cable is pulled": lambda driver, pull: (pull(), _keep_sending(driver)),
    "the process is killed": lambda driver, pull: os.kill(os.getpid(), signal.SIGKILL),
    "the process freezes": lambda driver, pull: os.kill(os.getpid(), signal.SIGSTOP),
    "only the replies are lost": lambda driver, pull: _keep_sending(driver),
    "speeds arrive 0.5 s late": lambda driver, pull: _keep_sending(driver, delay=0.5),
}


def _drive_until_lost(number, loss, last_seen):
    link = (
        serial_port(TCP_PORT + number) if "cable" in loss else nullcontext((address(number), None))
    )
    with link as (port, pull), connected(port, node=1 + number) as driver:
        while (distance := wall_distance(driver.read())) > CUT:
            driver.drive(ROBOT.max_speed, ROBOT.max_speed)
        driver.drive(ROBOT.max_speed, ROBOT.max_speed)
        last_seen.value = distance
        LOSSES[loss](driver, pull)
        signal.pause()


def run_on():
    """For each kind of loss, the metres that a robot at full speed goes on from its last reading,
    as its front sensor shows."""
    room = Arena(walls=box(1.0, 0.5 * len(LOSSES) + 0.5))
    rows = 0.5 * (np.arange(len(LOSSES)) - (len(LOSSES) - 1) / 2)
    forking = multiprocessing.get_context("fork")
    seen = [forking.RawValue("d") for _ in LOSSES]
    drivers = [
        forking.Process(target=_drive_until_lost, args=(number, loss, seen[number]))
        for number, loss in enumerate(LOSSES)
    ]
    with playground(room, *((0.5 - FRONT - START, y, 0.0) for y in rows)):
        for process in drivers:
            process.start()
        eventually(lambda: all(one.value for one in seen))
        time.sleep(AFTERMATH)
        found = {}
        for number, (loss, process) in enumerate(zip(LOSSES, drivers, strict=True)):
            with connected(address(number), node=1 + number) as driver:
                found[loss] = seen[number].value - wall_distance(driver.read())
            process.kill()
    return found


def drops_on(*greys):
    """Whether a robot reports an edge on a floor of each shade, from 0 for black to 255."""
    starts = [(0.5 * (n - (len(greys) - 1) / 2), 0.0, 0.0) for n in range(len(greys))]
    with tempfile.TemporaryDirectory() as folder:
        stripes = np.repeat(np.uint8([greys] * 50), 50, axis=1)
        Image.fromarray(stripes).convert("RGB").save(floor := Path(folder, "floor.png"))
        with playground(Arena(walls=box(0.5 * len(greys), 0.5)), *starts, floor=floor):
            drops = []
            for number in range(len(greys)):
                with connected(address(number), node=1 + number) as driver:
                    drops.append(driver.read().drop)
            return drops


def refusal(port, **link):
    try:
        with connected(port, **link):
            return ""
    except OSError as error:
        return str(error)


def shared_network():
    """Two robots behind one serial port, as behind a dongle. Aseba's own switch joins them.
    Both run the program, and the second is driven backwards."""
    starts = [(0.5 - FRONT - 0.06, y, 0.0) for y in (-0.25, 0.25)]
    targets = [f"tcp:127.0.0.1;{TCP_PORT + number}" for number in range(2)]
    with playground(Arena(walls=box(1.0, 1.0)), *starts):
        switch = subprocess.Popen(["asebaswitch", "-p", str(SWITCH_PORT), *targets])
        try:
            eventually(lambda: listens(SWITCH_PORT))
            with serial_port(SWITCH_PORT) as (port, _):
                found = {"unnamed": refusal(port), "absent": refusal(port, node=7)}
                with connected(port, node=1) as driver:
                    driver.read()
                with connected(port, node=2) as driver:
                    while driver.read().wheels[0] > -0.03:
                        driver.drive(-0.1, -0.1)
                    driver.drive(0.0, 0.0)
                    *_, sample = (driver.read() for _ in range(6))
                    found |= {"wheels": sample.wheels, "driven": wall_distance(sample)}
                with connected(port, node=1) as driver:
                    return found | {"other": wall_distance(driver.read())}
        finally:
            switch.kill()
            switch.wait()
