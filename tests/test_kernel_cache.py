import shutil

import pytest

from .support import processes
from .support.sweeps import sweep

FILL = """
    import zlib
    from numba.core import event
    with event.install_recorder("numba:compile") as compiles:
        for _ in range(2):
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


def stored(folder):
    return sorted(file.name.rpartition("_")[0] for file in folder.rglob("*.nbc*"))


@pytest.mark.exhaustive
def test_processes_compile_each_kernel_once_between_them(install, checksum):
    source = (
        FILL + "    print(*{e.data['dispatcher'].py_func.__qualname__ for _, e in compiles.buffer})"
    )
    racers = [processes.start(source, package=install) for _ in range(4)]
    printed = [processes.finish(racer).split() for racer in racers]
    assert {words[0] for words in printed} == {checksum}
    assert stored(install) == [
        "claim_chunks",
        "drive",
        "find",
        "lead",
        "step",
        "walk_tiles",
        "watch",
    ]
    for file in install.rglob("*.nbc"):
        assert sum(file.name.partition(".")[0] in words for words in printed) == 1
    assert processes.run(FILL, package=install) == f"{checksum} False"


@pytest.mark.exhaustive
def test_calls_that_do_not_recur_compile_no_helpers(install):
    source = """
        import zlib
        for _ in range(int(sys.argv[1])):
            rng = onb.random.default_rng(1)
            made = rng.normal(2, 3, 10**6), rng.poisson(rng.uniform(0, 9, 99)), rng.integers(-9, 9)
        print(*map(zlib.crc32, made))
    """
    assert processes.run(source, 1, package=install) == processes.run(source, 3)
    assert set(stored(install)) == {"step", "walk_tiles"}


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_nobody_waits_for_ever_on_a_process_that_was_compiling(fate, tmp_path):
    claim = """
        from oceannb.backends import kernel_files
        import os, signal
        kernel_files._PATIENCE = 1 if sys.argv[1] == "SIGSTOP" else 10**6
        with kernel_files.KernelFile("some").claimed() as code:
            print(code, flush=True)
            if sys.argv[2:]:
                os.kill(os.getpid(), getattr(signal, sys.argv[1]))
    """
    with processes.start(claim, fate, "first", NUMBA_CACHE_DIR=tmp_path) as holder:
        try:
            assert holder.stdout.readline() == "None\n"
            assert processes.run(claim, fate, NUMBA_CACHE_DIR=tmp_path) == "None"
        finally:
            holder.kill()


@pytest.mark.parametrize("chosen", sweep(["the same", "another"], "another"))
def test_a_cache_that_cannot_be_written_is_read(chosen, install, checksum):
    # Permissions do not stop root, so the system's answer is changed instead.
    read_only = f"""
    import os
    os.access = lambda path, mode: not str(path).startswith({str(install / "oceannb")!r})
    """
    folder = {"NUMBA_CACHE_DIR": install / "oceannb" / "baked"} if chosen == "the same" else {}
    processes.run(FILL, package=install, **folder)
    places = {"XDG_CACHE_HOME": install / "home", "NUMBA_CACHE_DIR": install / "empty"} | folder
    assert processes.run(read_only + FILL, package=install, **places) == f"{checksum} False"


def test_ctrl_c_as_llvm_calls_back_into_python(tmp_path):
    source = """
        from llvmlite.binding.executionengine import ExecutionEngine
        def interrupted(*_):
            raise KeyboardInterrupt
        if sys.argv[1:]:
            sys.unraisablehook, ExecutionEngine._find_module_ptr = lambda _: None, interrupted
        print(onb.arange(3).tolist())
    """
    for interrupts in (["compiling"], [], ["loading"]):
        assert processes.run(source, *interrupts, NUMBA_CACHE_DIR=tmp_path) == "[0, 1, 2]"


@pytest.mark.exhaustive
def test_damaged_files_are_replaced(install, checksum):
    processes.run(FILL, package=install)
    emptied, cut, flipped, *_ = install.rglob("*.nbc")
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:999])
    code = flipped.read_bytes()
    flipped.write_bytes(code[:2000] + bytes(64) + code[2064:])
    assert processes.run(FILL, package=install) == f"{checksum} True"
    assert processes.run(FILL, package=install) == f"{checksum} False"


@pytest.mark.exhaustive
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


@pytest.mark.exhaustive
def test_an_install_with_nowhere_to_write(install, checksum):
    # Permissions do not stop root, but files where the folders should be stop everyone.
    blocked = install / "oceannb" / "backends" / "cpu" / "__pycache__"
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    printed = processes.run(FILL, package=install, HOME=blocked, XDG_CACHE_HOME=blocked)
    assert printed == f"{checksum} True" and not list(install.rglob("*.nbc"))


@pytest.mark.exhaustive
def test_an_upgrade_under_a_running_process_does_not_poison_the_cache(install, checksum):
    upgrade = f"""
    import pathlib, oceannb.formulas.philox
    formula = pathlib.Path("{install}/oceannb/formulas/philox.py")
    formula.write_text(formula.read_text().replace("range(10)", "range(12)"))
    """
    assert processes.run(upgrade + FILL, package=install).split()[0] == checksum
    assert processes.run(FILL, package=install).split()[0] != checksum


@pytest.mark.parametrize(
    "change", ["pass", "del numba.core.registry.cpu_target", "del numba.core.serialize.dumps"]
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


@pytest.mark.exhaustive
def test_nothing_is_compiled_after_the_compile_command(tmp_path):
    launch = (
        "import subprocess; subprocess.check_call([sys.executable, '-m', 'oceannb', 'compile'])"
    )
    assert str(tmp_path) in processes.run(launch, NUMBA_CACHE_DIR=tmp_path)
    before = stored(tmp_path)
    source = """
        import torch, transformers
        rng = onb.random.default_rng(1)
        for size in (None, 7, 1000, 10**6, *[3] * 600):
            rng.normal(1, 2, size), rng.gamma(0.5, 2, size), rng.poisson(rng.uniform(0, 99, size))
            rng.integers(10, size=size), rng.binomial(9, 0.3, size), rng.random(size)
            rng.choice(50, size), rng.permutation(size or 9), rng.exponential(2, size)
        config = transformers.GPT2Config(n_layer=1)
        with onb.patch_torch():
            transformers.GPT2LMHeadModel(config)(torch.randint(99, (2, 9)))
        onb.materialize(onb.deferred_init(transformers.GPT2LMHeadModel, config).bfloat16())
        onb.hann_window(400), onb.get_window(("kaiser", 14), 2048, dtype="float64")
        onb.copy(np.empty((99, 300), "float16"), np.ones((99, 300), "float32"))
    """
    processes.run(source, NUMBA_CACHE_DIR=tmp_path)
    assert stored(tmp_path) == before


def test_the_compile_command_with_nowhere_to_write():
    source = """
        import os, runpy
        os.access, sys.argv[1:] = lambda *_: False, ["compile"]
        runpy.run_module("oceannb", run_name="__main__")
    """
    with pytest.raises(AssertionError, match="set NUMBA_CACHE_DIR"):
        processes.run(source)
