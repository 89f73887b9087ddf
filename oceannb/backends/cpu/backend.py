"""The CPU's implementation of the `Backend` protocol."""

from typing import Any

from ...core.shapes import Shape
from ...core.view import Device
from .. import Compiled, Map
from .elastic import schedule_for_class
from .planner import plan
from .schedule import Schedule, short_walks


def prepare(job: Map, device: Device, starts: Shape) -> Compiled:
    """Plan a map and load its kernels. The result includes an elastic plan, if there can be one."""
    walks = plan(job).walks
    schedules = [Schedule.of(walk) for walk in walks]

    def launch_each(*call: Any) -> None:
        for schedule in schedules:
            schedule.launch(*call)

    launch = schedules[0].launch if len(schedules) == 1 else launch_each
    elastic = None
    for_class = schedule_for_class(job, walks[0]) if job.has_class else None
    if for_class:
        elastic = Compiled(for_class.launch, short_walks([for_class]), [for_class])
    return Compiled(launch, short_walks(schedules), schedules, elastic)
