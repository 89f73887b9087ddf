import shutil

import pytest

from .support import processes

FILL = """
    import zlib
    from numba.core import event
    with event.install_recorder("numba:compile") as compiles:
        values = onb.Filler.normal(seed=1).new(1 << 23).numpy()
    print(zlib.crc32(values), len(compiles.buffer) > 0)
"""


@pytest.fixture(scope="module")
def checksum():
    return processes.run(FILL).split()[0]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A private copy of the package, with a cold cache."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(processes.ROOT / "oceannb", tmp_path / "oceannb", ignore=ignore)
    return tmp_path


def test_processes_share_a_cold_cache_and_then_compile_nothing(install, checksum):
    racers = [processes.start(FILL, package=install) for _ in range(4)]
    assert {processes.finish(racer).split()[0] for racer in racers} == {checksum}
    assert processes.run(FILL, package=install) == f"{checksum} False"
    names = sorted(file.name.rpartition("_")[0] for file in install.rglob("*.nbc"))
    assert names == ["claim_chunks", "drive", "find", "lead", "step", "walk_tiles", "watch"]


def test_damaged_files_are_replaced(install, checksum):
    processes.run(FILL, package=install)
    emptied, cut, flipped, *_ = install.rglob("*.nbc")
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:999])
    code = flipped.read_bytes()
    flipped.write_bytes(code[:2000] + bytes(64) + code[2064:])
    assert processes.run(FILL, package=install) == f"{checksum} True"
    assert processes.run(FILL, package=install) == f"{checksum} False"


def test_an_edited_formula_is_never_served_stale(install, checksum):
    processes.run(FILL, package=install)
    formula = install / "oceannb" / "formulas" / "philox.py"
    formula.write_text(formula.read_text().replace("range(10)", "range(12)"))
    assert processes.run(FILL, package=install).split()[0] != checksum


def test_an_editors_lock_is_no_source(install):
    source = "from oceannb.backends import stamp; print(stamp.IMPORTED.hex())"
    before = processes.run(source, package=install)
    (install / "oceannb" / ".#x.py").symlink_to("user@host.1234")
    (install / "oceannb" / "moved.py").symlink_to("nowhere.py")
    (install / "oceannb" / ".#y.py").write_text("user@host.1234")
    assert processes.run(source, package=install) == before


def test_an_install_with_nowhere_to_write(install, checksum):
    # Permissions do not stop root, but files where the folders should be stop everyone.
    blocked = install / "oceannb" / "backends" / "cpu" / "__pycache__"
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    printed = processes.run(FILL, package=install, HOME=blocked, XDG_CACHE_HOME=blocked)
    assert printed == f"{checksum} True" and not list(install.rglob("*.nbc"))


def test_an_upgrade_under_a_running_process_does_not_poison_the_cache(install, checksum):
    upgrade = f"""
    import pathlib, oceannb.formulas.philox
    formula = pathlib.Path("{install}/oceannb/formulas/philox.py")
    formula.write_text(formula.read_text().replace("range(10)", "range(12)"))
    """
    assert processes.run(upgrade + FILL, package=install).split()[0] == checksum
    assert processes.run(FILL, package=install).split()[0] != checksum


@pytest.mark.parametrize(
    "change", ["pass", "del numba.core.caching.NullCache", "del numba.core.serialize.dumps"]
)
def test_an_untested_numba_gives_right_values_or_a_clear_error(change, install):
    source = f"""
        import numba
        numba.__version__ = "0.99.0"
        {change}
        try:
            print(onb.arange(3).tolist())
        except RuntimeError as error:
            print(error)
    """
    expected = "[0, 1, 2]" if change == "pass" else "does not work with Numba 0.99.0"
    assert expected in processes.run(source, package=install)
