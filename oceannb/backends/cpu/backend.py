"""The CPU's side of the `Backend` protocol."""

from typing import Any

from ...core.shapes import Shape
from ...core.view import Device
from .. import Compiled, Map
from .elastic import schedule_for_class
from .planner import plan
from .schedule import Schedule, short_walks


def prepare(job: Map, device: Device, starts: Shape) -> Compiled:
    walks = plan(job).walks
    schedules = [Schedule.of(walk) for walk in walks]

    def launch_each(*call: Any) -> None:
        for schedule in schedules:
            schedule.launch(*call)

    launch = schedules[0].launch if len(schedules) == 1 else launch_each
    elastic = None
    if job.has_class and (each := schedule_for_class(job, walks[0])):
        elastic = Compiled(each.launch, short_walks([each]), [each])
    return Compiled(launch, short_walks(schedules), schedules, elastic)
