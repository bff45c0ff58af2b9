"""The egomotion service: the onboard camera's frames in; each step and the total out."""

import math
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from proxirig.bus.messages import Egomotion, Message, Notice, OnboardFrame, Readings
from proxirig.bus.service import Outputs, Port, Service, every, on
from proxirig.errors import InputError
from proxirig.odometry.model import Model
from proxirig.rig.config import Rig
from proxirig.vision.settings import Side, SourceSettings
from proxirig.vision.sources import CameraPort, image_of
from proxirig_services.egomotion.slip import Slip

USUAL_MODEL = "egomotion/model.onnx"
SILENCE = 1.0  # seconds without a frame
NO_MODEL = (
    "There is no model yet. Record a drive with `proxirig record --frames`, run "
    "`proxirig egomotion train` on it with --out {folder}, then `proxirig restart egomotion`."
)
NO_FRAMES = "Distance unknown: no frames come. Set `camera` under [egomotion]."
UNKNOWN = "Distance unknown: the onboard camera sees too little light or texture."
SLIPPING = "The wheels slip: they and the onboard camera disagree on the distance."


class EgomotionSettings(SourceSettings, frozen=True, kw_only=True):
    model: str = USUAL_MODEL
    size: tuple[Side, Side] = (320, 240)
    slip: Annotated[float, Meta(gt=0, le=1)] = 0.08  # the share of disagreement that is flagged


class Odometer(Service):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self._settings = settings = rig.settings("egomotion", EgomotionSettings)
        path = Path(rig.folder, settings.model)
        # It runs without one at first, so that its camera's frames can be recorded for training.
        untrained = settings.model == USUAL_MODEL and not path.exists()
        model = None if untrained else Model.load(path)
        self._lack = NO_MODEL.format(folder=path.parent) if untrained else ""
        self._stream = model and model.stream()
        scatter = model.info.scores.scatter / 100 if model and model.info.scores else 0.0
        self._slip = Slip(max(settings.slip, 2 * scatter))
        self._told: str | None = None
        self._heard = math.inf

    def port(self) -> Port | None:
        if not self._settings.camera:
            return None
        return CameraPort(self._settings, Path(self.rig.folder), OnboardFrame, "egomotion")

    def start(self, stored: Message | None, now: float) -> Outputs:
        self._heard = now
        yield from self._tell(self._lack, now)

    @on(Readings)
    def roll(self, readings: Readings, now: float) -> None:
        if readings.wheels:
            self._slip.roll(readings.t, sum(readings.wheels) / 2)

    @on(OnboardFrame)
    def look(self, frame: OnboardFrame, now: float) -> Outputs:
        self._heard = now
        if not self._stream:
            yield from self._tell(self._lack, now)
            return
        try:
            seconds, step, turn, total, adrift = self._stream.step(frame.t, image_of(frame))
        except InputError as error:
            yield from self._tell(f"Distance unknown: {error}", now)
            return
        self._slip.see(frame.t, step)
        slip = self._slip.slipping
        yield Egomotion(t=frame.t, seconds=seconds, step=step, turn=turn, total=total, slip=slip)
        yield from self._tell(UNKNOWN if adrift else SLIPPING if slip else "", now)

    @every(SILENCE)
    def miss_frames(self, now: float) -> Outputs:
        if now - self._heard <= SILENCE:
            return
        if self._settings.camera:
            self._told = None  # the port's own notice, which says why, has replaced ours
        else:
            yield from self._tell(NO_FRAMES, now)

    def _tell(self, text: str, now: float) -> Outputs:
        if text != self._told:
            self._told = text
            yield Notice(t=now, service="egomotion", text=text)
