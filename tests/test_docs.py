"""The examples in the manual and the docstrings run, and give what they say."""

import doctest
import importlib
import inspect
import re

import pytest

import oceannb as onb

from .support import processes
from .support.sweeps import sweep

PAGES = [processes.ROOT / "README.md", *sorted((processes.ROOT / "docs" / "pages").glob("*.md"))]


def code_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize(
    "page", sweep([page for page in PAGES if code_in(page)], *PAGES[:1]), ids=lambda page: page.name
)
def test_a_pages_examples_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text(code_in(page))
    launch = "import subprocess; sys.exit(subprocess.call([sys.executable, sys.argv[1]]))"
    processes.run(launch, script, GLOO_SOCKET_IFNAME="lo")


def test_the_porting_tables():
    page, names = processes.ROOT / "docs" / "pages" / "porting.md", {}
    exec(code_in(page), names)
    rows = re.findall(r"\| `([^`]+)` \| `([^`]+)` \|$", page.read_text(), re.MULTILINE)
    assert len(rows) == page.read_text().count("` |\n") > 50
    assert [(code, repr(eval(code, names))) for code, _ in rows] == rows


@pytest.mark.parametrize(
    "module",
    [
        ".".join(file.relative_to(processes.ROOT).with_suffix("").parts)
        for file in sorted((processes.ROOT / "oceannb").rglob("*.py"))
        if ">>>" in file.read_text()
    ],
)
def test_docstring_examples(module):
    loaded = importlib.import_module(module)
    example = doctest.DocTestParser().get_doctest
    runner, source = doctest.DocTestRunner(), inspect.getsource(loaded)
    for owner in vars(loaded).values():
        if (
            getattr(owner, "__module__", None) in (module, onb.__name__, "oceannb.random")
            and (owner.__doc__ or "")[:40] in source
        ):
            runner.run(example(owner.__doc__ or "", vars(loaded).copy(), module, None, 0))
    assert runner.tries and not runner.failures
