"""Runs NumPy's installed tests of its random numbers on ours."""

import re

from . import processes


def assert_passes(plugin, *patterns):
    """`plugin` is the module beside this one that swaps ours in. The patterns name test files."""
    source = """
        import pathlib, pytest
        folder = pathlib.Path(np.random.__file__).parent / "tests"
        found = [list(folder.glob(pattern)) for pattern in sys.argv[2:]]
        assert all(found), "NumPy lacks a file of tests"
        tests = sum(found, [])
        pytest.main([*map(str, tests), "-q", "-rf", "--tb=short", "--noconftest", "-c", "/dev/null",
                     "-p", f"tests.support.{sys.argv[1]}", "-p", "no:cacheprovider", "-W", "ignore",
                     "--rootdir", str(folder), "-m", "not slow"])
    """
    printed = processes.run(source, plugin, *patterns)
    assert re.search(r"\n\d{3} passed", printed), printed[-4000:]
