"""The speed targets, as series that asv tracks across commits.

asv takes a rise for a regression, so each ratio is inverted.
"""

from statistics import geometric_mean

from .method import measure, threads_limited
from .targets import TARGETS


class Ratios:
    params = [list(TARGETS)]
    param_names = ["work"]
    timeout = 1800
    unit = "our time / the fastest peer's"

    def setup(self, work: str) -> None:
        next(iter(TARGETS[work].contests.values()))()  # skips a commit that lacks the feature

    def track_relative_time(self, work: str) -> float:
        target = TARGETS[work]
        with threads_limited(target.threads):
            return 1 / geometric_mean(measure(make()).ratio for make in target.contests.values())
