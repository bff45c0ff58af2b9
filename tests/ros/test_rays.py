"""The node's logic with no ROS: what it would publish, and what nav2's rules make of that."""

import cmath
import math
from types import SimpleNamespace as Message

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from ruamel.yaml import YAML

from proxirig.calibration.model import Model
from proxirig.ros.clocks import ODOMETRY, TopicClocks
from proxirig.ros.readings import LiveReadings
from proxirig.world.robot import Mount, load_robot
from proxirig_services.ros.nav2 import nav2_parameters
from proxirig_services.ros.rays import (
    FIELD_OF_VIEW,
    RayEstimator,
    RayRanges,
    ScanProjection,
    ray_tokens,
)
from tests.support.drives import SQUARE, simulated_drive
from tests.support.manual import ROOT
from tests.support.quick import in_process
from tests.support.ros.nav2_rules import RangeLayer, monitor_stops, obstacle_layer

KHEPERA = load_robot("khepera4")
EPOCH = 1.8e9


def parameters(robot):
    costmap, monitor = YAML(typ="safe").load(nav2_parameters(robot)).values()
    return costmap["ros__parameters"], monitor["ros__parameters"]


def reading(t, value):
    return Message(header=Message(stamp=Message(sec=int(t), nanosec=t % 1 * 1e9)), data=value)


@pytest.fixture(scope="module")
def log():
    return simulated_drive(SQUARE, 8, seed=1)[0]


def play(path, log, change=lambda name, t, value: (t, value)):
    """The time and the rays of each row. `change` gives a message's stamp and value, or None."""
    model, live = Model.load(path), LiveReadings(KHEPERA)
    estimator, found = RayEstimator(model, live), []
    for t, values in zip(log.t - log.t[0], log.readings.tolist(), strict=True):
        for name, value in zip(KHEPERA.sensor_names, values, strict=True):
            if sent := change(name, t, value):
                rows = live.take(name, reading(EPOCH + sent[0], sent[1]), EPOCH + t)
                found += [(row.t - EPOCH, estimator.step(row)) for row in rows]
    return found, live.silences(EPOCH + t)


def sent_times(found, ray):
    return [t for t, rays in found if rays.measured[ray] and not math.isnan(rays.distance[ray])]


def test_a_healthy_robot_gives_the_models_distances_for_every_row(table_model, log):
    found, silences = play(table_model, log)
    expected = Model.load(table_model).run(log).distance
    expected[expected >= 0.9 * KHEPERA.reach] = KHEPERA.reach
    assert np.allclose([rays.distance for _, rays in found], expected, atol=1e-5)
    assert all(all(rays.measured) for _, rays in found)
    assert not silences


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (lambda t, value: None, "silent"),
        (lambda t, value: (t, math.nan), ""),
        (lambda t, value: (t, -1e6), ""),
        (lambda t, value: (3.0, value), "do not advance"),
        (lambda t, value: (t - 5, value), "synchronise"),
    ],
    ids=["silent", "NaN", "absurd", "frozen stamp", "late"],
)
def test_a_failed_sensor_clears_nothing_and_stops_the_robot(table_model, log, failure, reason):
    def change(name, t, value):
        return failure(t, value) if name == "ir5" and t > 2.99 else (t, value)

    (found, silences), (costmap, monitor) = play(table_model, log, change), parameters(KHEPERA)
    last, projection = sent_times(found, 4)[-1], ScanProjection(KHEPERA)
    assert last < 3.01
    assert monitor_stops(monitor, (last, 0.4, 0.0, 0.4), now=3.6)
    assert np.diff(sent_times(found, 3)).max() < 0.11, "its neighbour goes on"
    assert sent_times(found, 3)[-1] > 7.8
    for _, rays in (one for one in found if one[0] > 3.2):
        scan = projection.project(rays)
        cleared, _ = obstacle_layer(costmap["proxirig_scan"]["rays"], scan, projection.range_max)
        assert not cleared[np.arange(-15, 16)].any()
    assert reason in silences.get(4, "")


def test_a_sensor_with_latency_is_not_taken_for_a_failed_one(table_model, log):
    found, silences = play(table_model, log, lambda n, t, value: (t - 0.25 * (n == "ir5"), value))
    assert len(sent_times(found, 4)) > 0.9 * len(log.t)
    assert not silences


def test_a_sensor_that_never_speaks_holds_up_the_others_only_briefly(table_model, log):
    found, silences = play(table_model, log, lambda name, *sent: name != "ir5" and sent)
    assert not sent_times(found, 4)
    assert sent_times(found, 3)[0] < 2.2
    assert list(silences) == [4]


def test_a_slow_sensor_is_published_at_its_own_rate(table_model, log):
    found, _ = play(
        table_model, log, lambda n, t, v: (n != "ir5" or round(t * 20) % 5 == 0) and (t, v)
    )
    assert np.diff(sent_times(found, 4))[2:] == pytest.approx(0.25, abs=0.06)


def test_it_goes_on_after_a_simulation_is_reset(table_model, log):
    live = LiveReadings(KHEPERA)
    estimator, times = RayEstimator(Model.load(table_model), live), []
    for t, values in zip(
        [*(100 + np.arange(40) / 20), *(1 + np.arange(40) / 20)], log.readings, strict=False
    ):
        for name, value in zip(KHEPERA.sensor_names, values, strict=True):
            rows = live.take(name, reading(t, value), t)
            times += [row.t for row in rows if math.isfinite(sum(estimator.step(row).distance))]
    assert len(times) == 80


def test_stamps_that_are_zero_or_on_another_clock_count_from_their_arrival():
    clocks = TopicClocks()
    assert clocks.time_of(ODOMETRY, EPOCH - 0.02, EPOCH) == EPOCH - 0.02
    assert clocks.time_of("sonar", EPOCH - 0.1, EPOCH) == EPOCH - 0.1
    assert [clocks.time_of("board", t, EPOCH) for t in (0.0, 12.5, EPOCH + 9)] == [EPOCH] * 3
    # A simulator's clock, with use_sim_time forgotten
    assert clocks.time_of(ODOMETRY, 50.0, EPOCH) == 50.0
    assert [clocks.time_of("sonar", t, EPOCH) for t in (49.9, 0.0)] == [49.9, 50.0]


@pytest.mark.parametrize("reach", [0.12, 0.4, 3.0])
def test_the_range_layer_marks_every_hit_and_nothing_in_open_space(reach):
    costmap, _ = parameters(replace(KHEPERA, reach=reach))
    settings, cell, random = (
        costmap["proxirig_ranges"],
        costmap["resolution"],
        np.random.default_rng(0),
    )

    def mistakes(**changed):
        count = 0
        for _ in range(100):
            layer = RangeLayer(settings | changed, cell, round(3 * reach / cell))
            ray = complex(*random.uniform(0, cell, 2)), random.uniform(-4, 4)
            distance = random.uniform(0.1, 0.9) * reach
            layer.take(*ray, reach, 0.0, reach, FIELD_OF_VIEW)
            count += layer.marked.any()
            layer.take(*ray, distance, 0.0, reach, FIELD_OF_VIEW)
            misses = np.abs(layer.centres[layer.marked] - ray[0] - cmath.rect(distance, ray[1]))
            count += misses.min(initial=np.inf) > cell
        return count

    assert mistakes() == 0
    assert reach > 1 or mistakes(phi=1.2) > 0, "nav2's default"
    assert reach > 1 or mistakes(clear_on_max_reading=False) > 0, "nav2's default"


@pytest.mark.parametrize(("inflate_cone", "stays"), [(None, True), (1.0, False)])
def test_a_free_ray_leaves_the_mark_of_its_failed_neighbour(inflate_cone, stays):
    costmap, _ = parameters(KHEPERA)
    settings = costmap["proxirig_ranges"] | ({"inflate_cone": inflate_cone} if inflate_cone else {})
    layer = RangeLayer(settings, costmap["resolution"], 60)
    layer.take(0j, 0.2, 0.3, 0.0, 0.4, FIELD_OF_VIEW)
    layer.take(0j, 0.7, 0.4, 0.0, 0.4, FIELD_OF_VIEW)
    assert layer.marked.any() == stays


@given(st.floats(-180, 180), st.floats(-0.1, 0.1), st.floats(-0.1, 0.1), st.floats(0.2, 1.0))
def test_the_scan_has_each_hit_where_it_is(angle, x, y, distance):
    robot = replace(KHEPERA, reach=2.0, rays=(Mount(name="d", angle_deg=angle, position=(x, y)),))
    projection, source = ScanProjection(robot), parameters(robot)[0]["proxirig_scan"]["rays"]
    hit = complex(x, y) + cmath.rect(distance, math.radians(angle))
    beam = round((cmath.phase(hit) - projection.angle_min) / projection.angle_increment) % 360
    near, free = (projection.project(RayRanges([one], [0.0], [True])) for one in (distance, 2.0))
    assert len(near) == len(free) == 360
    assert near[beam] == pytest.approx(abs(hit))
    assert obstacle_layer(source, near, projection.range_max)[1][beam]
    cleared, marked = obstacle_layer(source, free, projection.range_max)
    assert not marked.any()
    assert 12 < np.count_nonzero(cleared > 1.8) < 20
    assert np.isnan(projection.project(RayRanges([2.0], [0.0], [False]))).all()


def test_any_ray_name_makes_a_topic_of_its_own():
    rays = tuple(Mount(name=name, angle_deg=0) for name in ("1", "a-b", "a b", "ü", "front"))
    assert ray_tokens(replace(KHEPERA, rays=rays)) == ["ray_1", "a_b", "a_b_2", "ray", "front"]


def test_the_command_writes_nav2s_parameters_with_no_ros(table_model, tmp_path):
    in_process("ros", table_model, "--nav2", path := tmp_path / "nav2.yaml")
    assert path.read_text() == (ROOT / "deploy/ros/nav2-khepera4.yaml").read_text()
    in_process("ros", table_model, "--nav2", path, ok=False)
    in_process("ros", table_model, "--nav2", path, "--namespace", "r2", "--force")
    monitor = YAML(typ="safe").load(path.read_text())["/r2/collision_monitor"]["ros__parameters"]
    assert monitor[monitor["observation_sources"][0]]["topic"] == "/r2/proxirig/range/d1"


@pytest.mark.parametrize("wrong", [math.nan, math.inf])
def test_odometry_that_is_not_a_number_is_not_fresh_and_spoils_nothing_later(wrong):
    live = LiveReadings(KHEPERA)
    for t, x, fresh_at in ((1.0, 0.1, 1.0), (1.25, wrong, 1.0), (1.5, 0.3, 1.5)):
        pose = Message(x=x, y=0.0, theta=0.0)
        live.take_odometry(Message(header=reading(t, 0).header, pose=pose), t)
        assert live.odometry_at == fresh_at
    assert live.assembler.motion(1.5) == pytest.approx((0.2, 0))
