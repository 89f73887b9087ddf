"""Single elements of the random streams."""

from .elements import bits_at, normal64_at, normal_at, stream_id, uniform64_at, uniform_at

__all__ = ["bits_at", "normal64_at", "normal_at", "stream_id", "uniform64_at", "uniform_at"]
