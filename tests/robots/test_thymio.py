"""The Thymio's driver: on Aseba Playground, and against what is not a Thymio."""

import socket
import threading

import pytest
from msgspec.structs import replace

from proxirig.driver import MAX_RUN_ON
from proxirig.rig.config import load_rig
from proxirig_services.gateway.drivers.common import SensorOrder
from proxirig_services.gateway.drivers.thymio import BEARINGS, StaleRayFilter
from proxirig_services.gateway.link import load_driver
from proxirig_services.setup.init import init_robot, usual_port
from tests.support.playground import ROBOT, isolated, links, thymio


def test_however_the_link_is_lost_it_stops_within_its_promise():
    promised = thymio().run_on(ROBOT.max_speed)
    assert promised < MAX_RUN_ON
    for loss, metres in isolated(links.run_on).items():
        assert metres < promised, loss


def test_of_two_robots_behind_one_serial_port_only_the_named_one_moves():
    found = isolated(links.shared_network)
    assert "nodes 1, 2 answer. Choose one with `node`" in found["unnamed"]
    assert "node 7 does not answer, only 1, 2" in found["absent"]
    assert found["other"] == pytest.approx(0.06, abs=0.001)
    assert found["wheels"] == pytest.approx([0.06 - found["driven"]] * 2, abs=0.002)
    assert found["driven"] > 0.085


def test_a_floor_that_returns_no_light_is_an_edge_and_a_grey_one_is_not():
    assert isolated(links.drops_on, 0, 100, 255) == [True, False, False]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n", "not an Aseba message"),
        (bytes([1, 0, 1, 0, 0x0C, 0x90, 5]), "not an Aseba message"),  # a field cut short
        (b"", "closed the connection"),
    ],
)
def test_another_kind_of_server_is_named_as_such(reply, expected):
    def answer():
        with server.accept()[0] as client:
            client.recv(100)
            client.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        assert expected in links.refusal(f"127.0.0.1:{server.getsockname()[1]}")


def test_the_back_sensors_are_told_apart_by_their_places():
    backwards = replace(ROBOT, sensors=ROBOT.sensors[::-1])
    order = SensorOrder(backwards, "thymio", BEARINGS)
    assert order.arrange(infrared=range(7)) == (6, 5, 4, 3, 2, 1, 0)


def test_the_playgrounds_jumps_are_removed_and_a_true_approach_is_kept():
    def filtered(values):
        stale_rays = StaleRayFilter()
        return [stale_rays.apply([value])[0] for value in values]

    assert filtered([0, 3700, 4100, 1400, 1300, 3855, 0]) == [0, 1220, 1220, 1400, 1300, 1220, 0]
    for true in ([0, 1300, 2100, 2900, 3700, 4400], [4300, 4300]):
        assert filtered(true) == true


@pytest.mark.parametrize("port", [usual_port("thymio"), "playground:33333"])
def test_init_writes_a_rig_that_is_safe_as_it_stands(port, tmp_path):
    init_robot(tmp_path, "thymio", port=port)
    rig = load_rig(tmp_path)
    assert (rig.file.driver, usual_port("thymio")) == ("thymio", "/dev/ttyACM0")
    load_driver(rig).require_safe()
