"""The speed targets as asv series. asv takes a rise for a regression, so ratios are inverted."""

from statistics import geometric_mean

from .method import measure
from .targets import TARGETS


class Ratios:
    params = [list(TARGETS)]
    param_names = ["work"]
    unit = "our time / the fastest peer's"

    def setup(self, work: str) -> None:
        self.contests = [make() for make in TARGETS[work].contests.values()]

    def track_relative_time(self, work: str) -> float:
        return 1 / geometric_mean(measure(contest).ratio for contest in self.contests)
