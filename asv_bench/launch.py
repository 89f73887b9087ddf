"""Run asv on `asv.conf.json`, adapted to OCEANNB_BENCH_GPU and OCEANNB_BENCH_SMALL."""

import json
import os
import sys
from pathlib import Path

here = Path(__file__).resolve().parent
folder = here.parent / ".asv"
config = json.loads((here / "asv.conf.json").read_text())
for key in ("repo", "benchmark_dir", "env_dir", "results_dir", "html_dir"):
    config[key] = str((here / config[key]).resolve())

if os.environ.get("OCEANNB_BENCH_GPU") == "1":
    config["matrix"]["req"]["cupy-cuda13x"] = []
    # Through our own extra: asv's matrix would read `numba-cuda[cu13]` as `numba-cuda==13`.
    config["install_command"][0] += "[cuda13]"

# The file itself sets this variable to 0, so small sizes reach no results but these.
if os.environ.get("OCEANNB_BENCH_SMALL") == "1":
    folder /= "small"
    config["matrix"]["env_nobuild"]["OCEANNB_BENCH_SMALL"] = ["1"]
    config |= {"results_dir": str(folder / "results"), "html_dir": str(folder / "html")}

folder.mkdir(parents=True, exist_ok=True)
path = folder / "asv.conf.json"
path.write_text(json.dumps(config, indent=4))
os.execv(sys.executable, [sys.executable, "-m", "asv", *sys.argv[1:], "--config", path])
