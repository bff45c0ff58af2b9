"""A rig of real processes in lockstep."""

import time

from proxirig.bus.housekeeping import Status
from proxirig.bus.messages import Truth
from proxirig.bus.orders import Arm, Disarm, Restart
from tests.support.rigs import eventually, make_rig, running

RIG = """
    pace = "fast"
    truth = "pen"
    together = [["simulator", "localiser", "inference", "avoidance", "control"]]
    [services]
    labeler = "off"
    trainer = "off"
    recorder = "off"
    dashboard = "off"
"""


def test_it_can_be_armed_the_moment_that_it_is_ready_and_hurries_only_then(tmp_path):
    with running(make_rig(tmp_path, RIG), ready=False) as rig:
        eventually(lambda: rig.status()["services"])
        with rig.client.listen(Status) as listener:
            statuses = listener.messages(60)
            next(status for status in statuses if status.ready)
            rig.client.order(Arm("first"))
            rig.client.order(Restart("gateway", "library"))
            next(one for one in statuses if one.ready and one.services["gateway"].restarts)
            rig.client.order(Arm("restarted"))
            rig.client.order(Disarm("restarted", "it is done"))
        began, then = time.monotonic(), rig.latest(Truth).t
        eventually(lambda: rig.latest(Truth).t > then + 0.5)
        assert rig.latest(Truth).t - then < time.monotonic() - began + 0.2
