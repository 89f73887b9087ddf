"""Check that each series which an asv pattern selects has a value at two commits, on a site."""

import itertools
import json
import math
import re
import sys
from pathlib import Path

site, pattern = Path(sys.argv[1]), sys.argv[2]
benchmarks = json.loads((site / "index.json").read_text())["benchmarks"]
assert benchmarks["timings.Fill.time_call"]["params"][2] == ["4096"], "not the small size"

checked = []
for name, benchmark in benchmarks.items():
    for column, case in enumerate(itertools.product(*benchmark["params"])):
        series = f"{name}({', '.join(case)})"
        if re.search(pattern, series):
            [graph] = site.glob(f"graphs/arch-*/**/{name}.json")
            values = [row[column] if case else row for _, row in json.loads(graph.read_text())]
            print(series, values)
            assert len(values) == 2 and all(x and math.isfinite(x) for x in values), series
            checked.append(series)

for part in pattern.split("|"):
    assert any(re.search(part, series) for series in checked), f"no series matches {part}"
