"""Writes generated text into a page of the manual."""

import re
from pathlib import Path

PAGES = Path(__file__).parents[1] / "pages"


def replace_section(page: str, name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""
    path, start = PAGES / page, f"<!-- {name} -->"
    between = re.compile(f"{start}.*?<!-- end -->", re.DOTALL)
    path.write_text(between.sub(lambda _: f"{start}\n\n{text}\n\n<!-- end -->", path.read_text()))
