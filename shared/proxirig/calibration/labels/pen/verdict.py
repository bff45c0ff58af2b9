"""Accepts a solution in a pen, or names the fault that its evidence points to."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from proxirig.arrays import Mask
from proxirig.calibration.dataset import HalfFit
from proxirig.calibration.labels.pen import evidence, refusals, size
from proxirig.calibration.labels.pen.keyframes import Keyframes
from proxirig.calibration.labels.pen.smoother import Smoother
from proxirig.calibration.labels.pen.solve import PenSolver
from proxirig.files.logs import SensorLog

ATTEMPTS = 3
WELL_EXPLAINED = 0.8
MIN_AGREEING = 0.9  # of a half's keyframes
MAX_DISAGREEMENT = 0.01, 0.05  # of the wheels' ratio, and of the gain on turns
ALL_SIDES = math.radians(100)  # under the widest unseen angle if a side of the pen was never met
SHORT_SIZE_ERROR = 0.08  # the share to which a short drive measures the pen


def check(
    solver: PenSolver, fit: Smoother, halves: list[Smoother], log: SensorLog, *, must_cross: bool
) -> None:
    """One fault makes the others' tests fail too, so the order decides which cause is named."""
    slip, shares = evidence.slip(fit), np.array([*evidence.explained_shares(fit).values()])
    if (shares < WELL_EXPLAINED).sum() >= 2:  # sensors on the axis cannot tell left from right
        mirrored = evidence.explained_shares(_mirrored(solver, halves[0].drive)).values()
        if sum(mirrored) > shares.sum() + 0.5:
            raise refusals.mirrored(log)
    lifted = refusals.lifted_or_stuck(log, fit.drive.t[slip.argmax()])
    if 0 < (slip > 1).sum() <= 8 * evidence.SLIP_SPAN and explains(fit):
        raise lifted
    unsolved = [half for half in halves if not explains(half)]
    if unsolved and size.is_wrong_size(fit):  # the other half tells whether the size is to blame
        solved = solver.oriented(max(halves, key=evidence.quality))
        refusals.check_size(log, size.with_size_free(solved))
        raise refusals.halves_disagree(log, unsolved[0].drive.t[[0, -1]])
    refusals.check_size(log, fit)
    if not explains(fit):
        raise refusals.no_solution(log)
    if slip.max() > 1:
        raise lifted
    if (depths := evidence.penetration(fit)).max() > 1:
        raise refusals.lifted_or_stuck(log, fit.drive.t[depths.argmax()])
    if must_cross and evidence.widest_unseen_angle(fit) > math.pi:
        raise refusals.never_near(log, fit.drive.robot)


def check_gross_size(fit: Smoother, log: SensorLog) -> None:
    """For a short drive. `fit` has the pen's size free."""
    shares = np.log(size.size_by_wheels(fit))
    if max(np.ptp(shares), *np.abs(shares)) > SHORT_SIZE_ERROR:
        refusals.check_size(log, fit, " Or the drive was too short to measure it.")


def _mirrored(solver: PenSolver, stretch: Keyframes) -> Smoother:
    odometry = replace(stretch.odometry, turned=-stretch.odometry.turned)
    return solver.from_scratch(replace(stretch, odometry=odometry))


def diagnosis(solver: PenSolver, drive: Keyframes, stretch: Keyframes, log: SensorLog) -> Exception:
    """Tries the usual mistakes on a drive that has no solution as given."""
    if refusals.stays_in_the_middle(drive, solver.grid.arena):
        return refusals.never_near(log, stretch.robot)
    if explains(_mirrored(solver, stretch)):
        return refusals.mirrored(log)
    for scale in (0.72, 1.4):
        if explains(fit := solver.from_scratch(stretch, scale)):
            refusals.check_size(log, size.with_size_free(fit))
    return refusals.no_solution(log)


def explains(fit: Smoother) -> bool:
    return evidence.quality(fit) > WELL_EXPLAINED


def confirmed(
    solver: PenSolver, half: Smoother, whole: Smoother, log: SensorLog
) -> tuple[HalfFit, Mask]:
    """How a half agrees with the whole. One that does not is solved again, as blindly as before."""
    for attempt in _solutions(solver, half, whole):
        sized = size.with_size_given(attempt)
        differences, agrees = evidence.label_differences(sized, whole)
        wheels = np.abs(sized.values[sized.wheels] - whole.values[whole.wheels])[1:]
        seeing = np.isfinite(differences)
        share = float(agrees[seeing].mean()) if seeing.any() else 0.0
        if share >= MIN_AGREEING and (wheels < MAX_DISAGREEMENT).all():
            _, ratio, axle = sized.wheel_sizes()
            start, end = (log.t[0] + half.drive.t[[0, -1]]).tolist()
            difference = float(differences[seeing].mean())
            found = HalfFit(
                start=start,
                end=end,
                wheel_ratio=ratio,
                axle=axle,
                label_difference=difference,
                agreeing=share,
            )
            return found, agrees
    raise refusals.halves_disagree(log, half.drive.t[[0, -1]])


def _solutions(solver: PenSolver, half: Smoother, whole: Smoother) -> Iterator[Smoother]:
    yield half
    for attempt in range(ATTEMPTS):
        half = solver.oriented(solver.from_scratch(half.drive) if attempt else half)
        half.minimise(8, tolerance=0.0005)
        yield half
        # Between one pair of walls, a free curve fits the pen's depth as well as its width. Only a
        # drive that has met both pairs can say which of them the half met.
        if evidence.widest_unseen_angle(whole) < ALL_SIDES:
            yield from solver.rotations(half, np.arange(len(half.poses)))
