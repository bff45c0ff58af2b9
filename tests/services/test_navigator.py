import cmath
import gzip
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from proxirig.bus.messages import Command, Desired, Plan
from proxirig.rig.config import Rig, RigFile
from proxirig.world.arena import Arena, box
from proxirig.world.rays import Scene
from proxirig.world.robot import built_in_robots, load_robot
from proxirig_services.avoidance import global_planner
from proxirig_services.avoidance.astar import AStar
from proxirig_services.avoidance.costmap import CostMap, RouteQuery
from proxirig_services.avoidance.geometry import BodyFrame, RayGeometry
from proxirig_services.avoidance.local_planner import LocalPlanner
from proxirig_services.avoidance.navigator import Navigator
from proxirig_services.avoidance.obstacle_map import ObstacleMap
from proxirig_services.trials.arenas import seeded_arena
from proxirig_services.trials.run import time_limit
from tests.support.courses import Outing, ranges_with

RADIUS = 0.07
TRAP = Arena(walls=((0.3, 0.3, 0.7, 0.3), (0.7, 0.3, 0.7, -0.3), (0.7, -0.3, 0.3, -0.3)))


def least_gap(outing, arena):
    path = np.array([(one.x, one.y) for one in outing.truths])
    return Scene(arena).clearance(path).min() - outing.tracker.rig.robot.radius


def path_through(points, goal, fence=None, trail=()):
    obstacles = np.array(points, complex)
    search = AStar(CostMap(RouteQuery((0.0, 0.0), goal, obstacles, fence, RADIUS, trail)))
    while not search.finished:
        search.expand(1000)
    return search.path


@given(st.lists(st.complex_numbers(min_magnitude=0.15, max_magnitude=0.8), min_size=1, max_size=5))
def test_a_path_is_unbroken_and_clear_of_obstacles(points):
    way = path_through([*points, 0.5], (1.0, 0.1))
    if way is None:  # only a ring of them can shut the robot in
        assert len(points) >= 4
        return
    assert abs(way[0]) < 0.02
    assert way[-1] == pytest.approx(1.0 + 0.1j)
    assert np.abs(np.diff(way)).max() < 0.055
    assert np.abs(way[:, None] - [*points, 0.5]).min() > RADIUS


def test_a_path_is_short_takes_a_gap_that_fits_and_keeps_within_the_fence():
    wall = 0.5 + 1j * np.arange(-1, 1, 0.02)
    fence = (-1, -1.02), (2, -1.02), (2, 1.02), (-1, 1.02)
    through = path_through(wall[abs(wall.imag - 0.3) > 0.11], (1.0, 0.0), fence)
    assert np.abs(np.diff(through)).sum() < 1.15 * 2 * math.hypot(0.5, 0.3) + 0.1
    assert path_through(wall[abs(wall.imag - 0.3) > 0.06], (1.0, 0.0), fence) is None
    assert abs(path_through(wall, (1.0, 0.0)).imag).max() > 1 + RADIUS


def test_a_path_leads_back_through_a_tight_gap_that_it_came_by_unless_that_has_closed():
    ring = 0.3 * np.exp(1j * np.linspace(0.3, math.tau - 0.3, 80))
    trail = tuple((x, 0.0) for x in np.arange(0, 0.6, RADIUS / 2))
    assert path_through(ring, (1.0, 0.0)) is None
    assert abs(path_through(ring, (1.0, 0.0), trail=trail).imag).max() < 0.05
    assert path_through([*ring, 0.3], (1.0, 0.0), trail=trail) is None


@given(st.floats(0.0, 0.15), st.floats(0.001, 0.1), st.floats(-4, 4), st.floats(-4, 4))
def test_near_an_obstacle_turning_never_takes_from_braking(v, excess, omega, wanted_omega):
    robot = load_robot("khepera4")
    chassis, present, seconds = robot.chassis(), (v + excess, omega), 0.05
    told = LocalPlanner(RayGeometry(robot, 0.5), chassis, 1.0).within_limits(
        (v, wanted_omega), present, seconds
    )
    gains = chassis.speed_gains(
        chassis.wheel_speeds(*present), chassis.wheel_speeds(*told), seconds
    )
    assert -chassis.velocity(*gains)[0] == pytest.approx(min(excess, chassis.braking * seconds))


def test_over_open_floor_it_sweeps_evenly_and_never_has_to_brake():
    outing = Outing(avoidance={"caution": 0})
    outing.go_to((2.0, 0.0))
    cruise = [one for one in outing.truths if 0.3 < one.x < 1.7]
    speeds, headings = np.array([(one.v, one.theta) for one in cruise]).T
    assert speeds.min() > 0.9 * speeds.max()
    assert 0.25 < min(headings.max(), -headings.min()) < 0.5


def test_at_the_default_speed_it_slaloms_over_new_floor_and_not_where_it_has_been():
    outing = Outing(max_speed=0.25)
    sways = []
    for goal in ((0.8, 0.0), (0.0, 0.0), (0.8, 0.0)):
        first = len(outing.truths)
        assert outing.go_to(goal).state == "done"
        sways.append(
            max(abs(math.sin(one.theta)) for one in outing.truths[first:] if 0.2 < one.x < 0.6)
        )
    assert sways[0] > math.sin(0.9) > math.sin(0.5) > sways[2]


def test_a_second_trip_keeps_out_of_a_trap_but_looks_out_for_what_is_new():
    outing = Outing(TRAP)
    seconds = []
    for goal in ((1.1, 0.0), (0.0, 0.0), (1.1, 0.0)):
        began, first = outing.truth.t, len(outing.truths)
        assert outing.go_to(goal).state == "done"
        seconds.append(outing.truth.t - began)
    assert seconds[2] < 0.8 * seconds[0]
    passed = min(outing.truths[first:], key=lambda one: abs(one.x - 0.5))
    assert abs(passed.y) > 0.3
    scene = outing.services["simulator"]._body.scene
    scene.walls[2] = 0.5, passed.y - 0.1, 0.5, passed.y + 0.1
    assert outing.go_to((0.0, 0.0)).state == "done"
    assert outing.truth.contacts == 0


@pytest.mark.parametrize(("truth", "kept"), [("tracker", True), ("pen", False)])
def test_the_map_of_a_search_is_dropped_since_its_frame_may_be_another(khepera, truth, kept):
    navigator = Navigator(Rig(file=RigFile(truth=truth), robot=khepera, arena=Arena()))
    search = Desired(t=0.0, task="a", v=0.1, omega=0.0, expires=1.0, mode="manual", pose=(0, 0, 0))
    navigator.steer(search, ranges_with(0.0, distance=0.15))
    navigator.steer(replace(search, task="b", pose=(1.0, 0.0, 0.0)), ranges_with(0.1))
    assert len(navigator.state.obstacles.places) == kept


@pytest.mark.parametrize(("high", "marks"), [(0.25, 1), (0.4, 0)])
def test_an_interval_that_spans_the_reach_marks_nothing(khepera, high, marks):
    ranges = replace(
        ranges_with(0.0, distance=0.15), low=(0.03, *[0.4] * 7), high=(high, *[0.4] * 7)
    )
    assert (
        len(ObstacleMap().observe(RayGeometry(khepera, 0.25), BodyFrame(0j, 1 + 0j), ranges))
        == marks
    )


def test_it_does_not_hunt_for_a_goal_that_is_too_near_a_wall():
    outing = Outing(Arena(walls=((0.48, -0.6, 0.48, 0.6),)))
    assert outing.go_to((0.4, 0.0), tolerance=0.005).reason == "there is no way to its goal"
    assert outing.truth.t < 15
    assert max(abs(one.y) for one in outing.truths) < 0.2


@pytest.mark.parametrize(("bearing", "kept"), [(0.0, False), (1.0, True), (math.pi / 2, True)])
def test_a_ray_clears_a_distant_point_only_from_where_it_was_seen(khepera, bearing, kept):
    rays, obstacles = RayGeometry(khepera, 0.25), ObstacleMap()
    (place,) = obstacles.observe(rays, BodyFrame(0j, 1 + 0j), ranges_with(0.0, distance=0.15))
    facing = cmath.rect(1, bearing)
    for _ in range(10):
        obstacles.observe(rays, BodyFrame(place - 0.2 * facing, facing), ranges_with(0.0))
    assert len(obstacles.places) == kept


def test_it_escapes_a_trap_that_holds_braitenberg():
    ours, theirs = Outing(TRAP), Outing(TRAP, choices={"avoidance": "braitenberg"})
    plans = ours.runner.watch(Plan)
    assert ours.go_to((1.1, 0.0)).state == "done"
    assert least_gap(ours, TRAP) > 0.015
    assert Scene(TRAP).clearance(np.array(plans[-1].obstacles)).max() < 0.02
    assert theirs.go_to((1.1, 0.0), seconds=ours.truth.t).state != "done"


@pytest.mark.parametrize("robot", built_in_robots())
def test_every_built_in_robot_crosses_a_room(robot):
    arena = seeded_arena(1, load_robot(robot).radius)
    outing = Outing(arena, robot, max_speed=0.25)
    assert outing.go_to(arena.goal, seconds=time_limit(load_robot(robot))).state == "done"
    assert outing.truth.contacts == 0


@pytest.mark.parametrize("aside", [0.02, 0.04, -0.06])
def test_it_finds_a_thin_post_between_its_rays(aside):
    arena = Arena(cylinders=((0.45, aside, 0.012),))
    outing = Outing(arena)
    assert outing.go_to((0.8, 0.0)).state == "done"
    assert least_gap(outing, arena) > 0.01


def test_it_keeps_off_walls_that_look_much_farther_than_they_are():
    outing = Outing(TRAP)
    outing.ranger.stretch = 1.7
    assert outing.go_to((1.1, 0.0)).state == "done"
    assert least_gap(outing, TRAP) > 0.01


def test_with_its_front_ray_dead_it_looks_with_the_others():
    arena = Arena(cylinders=((0.35, 0.0, 0.03),))
    outing = Outing(arena)
    outing.ranger.dead = (0,)
    assert outing.go_to((0.7, 0.0)).state == "done"
    assert least_gap(outing, arena) > 0.01


def test_with_every_ray_dead_it_stays_where_it_is():
    outing = Outing()
    outing.ranger.dead = range(8)
    outing.go_to((0.7, 0.0), seconds=5)
    assert math.hypot(*outing.place) < 0.01


@pytest.mark.parametrize(
    "arena", [Arena(walls=box(0.5, 0.5)), Arena(cylinders=((0.6, 0.0, 0.05),))]
)
def test_it_says_when_there_is_no_way(arena):
    outing = Outing(arena)
    assert outing.go_to((0.6, 0.0), seconds=90).reason == "there is no way to its goal"
    assert outing.truth.contacts == 0


def test_it_goes_through_a_door_that_was_shut_when_it_first_looked():
    room = box(0.6, 0.5)
    outing = Outing(Arena(walls=room))
    outing.send_to((0.8, 0.0))
    navigator = outing.services["avoidance"]
    outing.runner.run(30, until=lambda: (trip := navigator.state.route) and trip.failures)
    assert outing.tasks[-1].state == "running"
    outing.services["simulator"]._body.scene.walls[1] += 100
    assert outing.finish().state == "done"


def test_it_never_drives_into_feet_or_another_robot():
    outing = Outing(Arena(goal=(2.0, 0.0)), simulator={"feet": 2, "other_robots": 1})
    assert outing.go_to((2.0, 0.0)).state == "done"
    assert min(min(one.distances) for one in outing.truths) < 0.12
    assert outing.truth.contacts == 0


def test_it_goes_round_on_the_side_that_the_fence_allows():
    fence = [(-0.3, -0.8), (1.2, -0.8), (1.2, 0.15), (-0.3, 0.15)]
    outing = Outing(Arena(walls=((0.4, -0.35, 0.4, 0.1),)), gateway={"fence": fence})
    assert outing.go_to((0.9, 0.1)).state == "done"
    assert max(one.y for one in outing.truths) < 0.15


@pytest.mark.parametrize("v", [0.3, -0.3])
def test_by_hand_it_keeps_its_course_and_stops_short_of_a_wall(v):
    arena = Arena(walls=box(1.0, 1.0))
    outing = Outing(arena)
    outing.steer(v, 0.0, 5.0)
    assert 0.015 < least_gap(outing, arena) < 0.08
    assert outing.truth.x * v > 0
    assert abs(outing.truth.y) < 0.06


def test_a_robot_with_no_rear_rays_reverses_only_over_its_own_track():
    outing = Outing(robot="srf02-trio")
    outing.steer(-0.1, 0.0, 2.0)
    assert math.hypot(*outing.place) < 0.02
    outing.steer(0.1, 0.0, 4.0)
    farthest = outing.truth.x
    outing.steer(-0.1, 0.0, 4.0)
    assert -0.02 < outing.truth.x < farthest - 0.05


def test_restored_at_every_step_it_gives_the_same_commands(monkeypatch):
    monkeypatch.setattr(global_planner, "EXPANSIONS", 40)  # so that searches span many steps
    commands = []
    for restoring in (False, True):
        outing = Outing(TRAP)
        commands.append(outing.runner.watch(Command))
        outing.send_to((1.1, 0.0))
        for _ in range(120):
            outing.runner.run(0.05)
            for name in ("control", "avoidance") if restoring else ():
                outing.services[name].restore(outing.services[name].snapshot())
    assert len(commands[0]) > 200
    assert commands[0] == commands[1]


def test_a_released_checkpoint_taken_during_a_search_restores_and_drives_on():
    checkpoint = Path(__file__).parents[1] / "formats" / "v1" / "avoidance.msgpack.gz"
    navigator = Outing().services["avoidance"]
    navigator.restore(gzip.decompress(checkpoint.read_bytes()))
    state = navigator.state
    assert state.route.query
    assert state.sweep.width > 0
    assert len(state.obstacles.suspects) > 0
    for step in range(1, 4):
        t = state.ranges.t + 0.05 * step
        navigator.steer(replace(state.desired, t=t), replace(state.ranges, t=t))
    assert state.route.query is None
    assert state.route.path[-1] == 1.1
