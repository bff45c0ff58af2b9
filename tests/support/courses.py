"""Driving tests: the real control, avoidance and gateway, on distances that are simply true."""

from proxirig.bus.messages import Ranges, Task, Truth
from proxirig.bus.orders import Arm, Goto, Steer
from proxirig.bus.runtime.serving import build
from proxirig.bus.service import Service, on
from proxirig.bus.stepped import SteppedRunner
from proxirig.rig.config import Rig, RigFile
from proxirig.world.arena import Arena
from proxirig.world.robot import load_robot
from proxirig_services.trials.stepped_rig import SECTIONS, WebcamPoses


class TrueRanges(Service):
    """`stretch` makes things look farther, as dark ones do. `dead` rays report nothing."""

    stretch, dead = 1.0, ()

    @on(Truth)
    def report(self, truth, now):
        reach = self.rig.robot.reach
        seen = [min(reach, self.stretch * one) for one in truth.distances]
        low = [0.0 if ray in self.dead else 0.85 * one for ray, one in enumerate(seen)]
        seen = [reach if ray in self.dead else one for ray, one in enumerate(seen)]
        high = [min(reach, 1.15 * one) for one in seen]
        yield Ranges(t=truth.t, distance=tuple(seen), low=tuple(low), high=tuple(high))


def ranges_with(t, ray=0, distance=0.4):
    distances = tuple(distance if n == ray else 0.4 for n in range(8))
    return Ranges(
        t=t, distance=distances, low=tuple(0.9 * one for one in distances), high=distances
    )


class Outing:
    def __init__(
        self, arena=None, robot="khepera4", choices=None, simulator=None, max_speed=0.4, **sections
    ):
        simulator = SECTIONS["simulator"] | (simulator or {})
        rig = Rig(
            file=RigFile(max_speed=max_speed),
            robot=load_robot(robot),
            arena=arena or Arena(),
            sections=SECTIONS | {"simulator": simulator} | sections,
        )
        names = "supervisor", "simulator", "gateway", "control", "avoidance"
        self.services = {n: build(n, (choices or {}).get(n, "default"), rig) for n in names}
        self.tracker, self.ranger = WebcamPoses(rig), TrueRanges(rig)
        self.runner = SteppedRunner([self.tracker, self.ranger, *self.services.values()])
        self.truths, self.tasks = self.runner.watch(Truth), self.runner.watch(Task)
        self.runner.run(0.5)

    @property
    def truth(self):
        return self.truths[-1]

    @property
    def place(self):
        return self.truth.x, self.truth.y

    def send_to(self, goal, **options):
        self.runner.order(Arm(task := f"trip{len(self.tasks)}"))
        self.runner.order(Goto(task, goal, **options))

    def finish(self, seconds=60):
        """The task as it ended, once the robot is at rest."""
        self.runner.run(seconds, until=lambda: self.tasks[-1].state != "running")
        self.runner.run(0.3)
        return self.tasks[-1]

    def go_to(self, goal, seconds=60, **options):
        self.send_to(goal, **options)
        return self.finish(seconds)

    def steer(self, v, omega, seconds):
        if not self.tasks:
            self.runner.order(Arm("hand"))
        for _ in range(round(seconds / 0.1)):
            self.runner.order(Steer("hand", v, omega))
            self.runner.run(0.1)
