"""Remembers the back ends' plans, by geometry."""

import functools
from typing import Any

from ..backends import Map, Planned, backend_for
from ..core import forks
from ..core.overlap import check_destination
from ..core.view import Device, View


@functools.lru_cache(maxsize=1024)
def planned(device: Device, *fields: Any) -> Planned:
    """For the fields of a `Map`. A target that overlaps itself is refused here, once."""
    job = Map(*fields)
    check_destination(View(64, job.shape, job.strides[0], job.dtype, None))
    if 0 in job.shape:
        return lambda *values: lambda *call: None
    with forks.compiling:
        return backend_for(device).prepare(job)
