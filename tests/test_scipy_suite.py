"""SciPy's installed window tests, run against our windows."""

import re

from .support import processes


def test_scipys_window_tests_pass():
    source = """
        import pathlib, pytest, scipy.signal
        tests = pathlib.Path(scipy.signal.__file__).parent / "tests" / "test_windows.py"
        pytest.main([str(tests), "-q", "-rf", "--tb=short", "--noconftest", "-c", "/dev/null",
                     "-p", "tests.support.scipy_plugin", "-p", "no:cacheprovider", "-W", "ignore"])
    """
    printed = processes.run(source)
    assert re.search(r"\n9\d passed in ", printed), printed
