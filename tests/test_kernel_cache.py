"""The kernels that come with the package, and the cache of the others."""

import compileall
import os
import re
import shutil
import subprocess
import sys

import pytest

from oceannb.backends import kernel_files, levels

from .support import processes
from .support.processes import DEADLINE
from .support.sweeps import sweep

LOGGING = """
    import logging, zlib
    compiled, logger = [], logging.getLogger("oceannb")
    logger.setLevel("INFO"), logger.addFilter(lambda record: compiled.append(record.args[0]))
"""
FILL = (
    LOGGING
    + """
    values = onb.Filler.normal(seed=1).new(1 << 23).numpy()
    print(zlib.crc32(values), len(compiled) > 0)
"""
)
BUILT_IN = processes.ROOT / "oceannb" / kernel_files.BUILT_IN / kernel_files.VERSION
needs_built_in = pytest.mark.skipif(not BUILT_IN.exists(), reason="installed without kernels")


@pytest.fixture(scope="module")
def checksum():
    return processes.run(FILL).split()[0]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A private copy of the package, with no kernels and a cold cache."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    ignore = shutil.ignore_patterns("__pycache__", kernel_files.BUILT_IN)
    shutil.copytree(processes.ROOT / "oceannb", tmp_path / "oceannb", ignore=ignore)
    return tmp_path


def stored(folder):
    return sorted(file.name.rpartition("_")[0] for file in folder.rglob("*.kernel*"))


def edit_a_formula(install):
    formula = install / "oceannb" / "formulas" / "philox.py"
    formula.write_text(formula.read_text().replace("range(10)", "range(12)"))


def with_kernels(install):
    shutil.copytree(BUILT_IN, install / BUILT_IN.relative_to(processes.ROOT))
    return install


USUAL = """
    rng = onb.random.default_rng(1)
    for size in (None, 7, 1000, 10**6):
        rng.normal(1, 2, size), rng.gamma(0.5, 2, size), rng.poisson(rng.uniform(0, 99, size))
        rng.integers(10, size=size), rng.binomial(9, 0.3, size), rng.random(size)
        rng.choice(3, size, p=[0.2, 0.3, 0.5]), rng.permutation(size or 9), rng.exponential(2, size)
    rng.dirichlet([1, 2]), rng.multinomial(9, [0.5, 0.5]), onb.random.stream_id("name")
    onb.ones(500, 500).T.contiguous(), onb.concatenate([np.ones(k) for k in range(1, 99)])
"""


@needs_built_in
def test_the_usual_calls_compile_nothing_and_import_no_numba(tmp_path):
    source = USUAL + FILL + "    print('numba' in sys.modules)"
    assert processes.run(source, NUMBA_CACHE_DIR=tmp_path).split()[1:] == ["False", "False"]
    assert not list(tmp_path.iterdir())


@needs_built_in
def test_a_patched_or_deferred_model_compiles_nothing(tmp_path):
    source = """
        import torch
        with onb.patch_torch():
            torch.nn.TransformerEncoderLayer(256, 8)(torch.randn(9, 256))
        onb.materialize(onb.deferred_init(torch.nn.Embedding, 50_000, 256))
        print("numba" in sys.modules)
    """
    assert processes.run(source, NUMBA_CACHE_DIR=tmp_path) == "False"


@needs_built_in
@pytest.mark.skipif(not shutil.which("nm"), reason="needs binutils")
def test_stored_code_needs_only_c_and_python(tmp_path):
    for file in BUILT_IN.iterdir():
        if not file.name.startswith("drive_"):  # which is Numba's own
            (tmp_path / file.name).write_bytes(file.read_bytes()[32:])
    listed = subprocess.check_output(["nm", "-u", *tmp_path.iterdir()], text=True, timeout=DEADLINE)
    needed = {x for x in re.findall(r" U (\S+)", listed) if not x.startswith("Py")}
    assert "malloc" in needed
    assert needed <= {"malloc", "free", "memcpy", "memmove", "memset", "sched_yield", "fma", "fmaf"}


@needs_built_in
def test_a_zip_has_its_kernels(install, checksum):
    archive = shutil.make_archive(install / "package", "zip", with_kernels(install), "oceannb")
    printed = processes.run(FILL, package=archive, NUMBA_CACHE_DIR=install / "cache")
    assert printed == f"{checksum} False"


@pytest.mark.parametrize("form", sweep(["zip", "bytecode"]))
def test_versions_without_source_files_share_no_kernels(form, install, checksum):
    printed = []
    for version in ("first", "second"):
        package = shutil.copytree(install / "oceannb", install / version / "oceannb").parent
        if form == "zip":
            package = shutil.make_archive(package, "zip", package)
        else:
            compileall.compile_dir(package, legacy=True, quiet=1)
            for source in list(package.rglob("*.py")):
                source.unlink()
        printed.append(processes.run(FILL, package=package, NUMBA_CACHE_DIR=install / "cache"))
        edit_a_formula(install)
    assert printed[0] == f"{checksum} True" and printed[1].split()[0] != checksum


def test_a_kernel_that_was_copied_over_another_is_compiled_again(tmp_path):
    source = "print([onb.full(3, 7, dtype=x).tolist() for x in ('int8', 'int16')])"
    expected = processes.run(source, NUMBA_CACHE_DIR=tmp_path)
    first, second = tmp_path.rglob("step_*.kernel")
    second.write_bytes(first.read_bytes())
    assert processes.run(source, NUMBA_CACHE_DIR=tmp_path) == expected
    assert second.read_bytes() != first.read_bytes()


@pytest.mark.skipif(levels.host() != levels.AVX512, reason="needs AVX-512")
@pytest.mark.exhaustive
def test_a_cpu_takes_the_code_of_a_lower_level_and_never_of_a_higher(tmp_path):
    source = LOGGING + "    onb.full(3, 7, dtype=sys.argv[1]); print(*compiled)"
    processes.run(source, "int8", NUMBA_CACHE_DIR=tmp_path)
    lower = {"NUMBA_CACHE_DIR": tmp_path, "NUMBA_CPU_NAME": "x86-64-v3"}
    assert "step_" in processes.run(source, "int8", **lower)
    assert "step_" in processes.run(source, "int16", **lower)
    assert processes.run(source, "int16", NUMBA_CACHE_DIR=tmp_path) == ""


def test_a_compile_leaves_no_audit_hook_and_needs_no_file_lock(tmp_path):
    source = """
        import errno, fcntl, warnings
        def flock(*_):
            raise OSError(errno.ENOSYS, "as on Lustre")
        fcntl.flock, sys.addaudithook = flock, None
        warnings.simplefilter("error")
        print(onb.full(2, 7, dtype="int8").tolist())
    """
    assert processes.run(source, NUMBA_CACHE_DIR=tmp_path) == "[7, 7]"
    assert "step" in stored(tmp_path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_another_threads_compile(tmp_path):
    source = """
        import os, threading, time, logging
        from oceannb.backends.cpu import loading
        function, has_begun = loading._function, threading.Event()
        def slowly(*arguments):
            has_begun.set(), time.sleep(0.2), logging.getLogger("new")  # which takes its lock
            return function(*arguments)
        loading._function = slowly
        threading.Thread(target=onb.full, args=(2, 7), kwargs={"dtype": "int8"}).start()
        has_begun.wait()
        if not os.fork():
            os._exit(onb.full(2, 7, dtype="int8").tolist() != [7, 7])
        print(os.wait()[1])
    """
    assert processes.finish(processes.start(source, NUMBA_CACHE_DIR=tmp_path), 120) == "0"


@pytest.mark.exhaustive
def test_processes_compile_each_kernel_once_between_them(install, checksum):
    racers = [processes.start(FILL + "    print(*compiled)", package=install) for _ in range(4)]
    printed = [processes.finish(racer).split() for racer in racers]
    assert {words[0] for words in printed} == {checksum}
    helpers = ["claim_chunks", "drive", "find", "invoke", "lead", "step", "walk_tiles", "watch"]
    assert set(helpers) - {"drive"} <= set(stored(install)) <= set(helpers)
    for file in install.rglob("*.kernel"):
        assert sum(file.name.partition(".")[0] in words for words in printed) == 1
    assert processes.run(FILL, package=install) == f"{checksum} False"


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_nobody_waits_for_ever_on_a_process_that_was_compiling(fate, tmp_path):
    claim = """
        from oceannb.backends import file_locks, kernel_files
        import os, signal
        file_locks._TIMEOUT_SECONDS = 1 if sys.argv[1] == "SIGSTOP" else 10**6
        with kernel_files.KernelFile("some", "level").claimed() as code:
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
        print(onb.arange(3, dtype="int8").tolist())
    """
    for interrupts in (["compiling"], [], ["loading"]):
        assert processes.run(source, *interrupts, NUMBA_CACHE_DIR=tmp_path) == "[0, 1, 2]"


@pytest.mark.exhaustive
def test_damaged_files_are_replaced(install, checksum):
    processes.run(FILL, package=install)
    emptied, cut, flipped = (next(install.rglob(f"{x}_*.kernel")) for x in ("lead", "find", "step"))
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:999])
    code = flipped.read_bytes()
    flipped.write_bytes(code[:200] + b"?" * 64 + code[264:])
    assert processes.run(FILL, package=install) == f"{checksum} True"
    assert processes.run(FILL, package=install) == f"{checksum} False"


@pytest.mark.exhaustive
def test_an_edited_formula_is_never_served_stale(install, checksum):
    processes.run(FILL, package=with_kernels(install) if BUILT_IN.exists() else install)
    edit_a_formula(install)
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
    assert printed == f"{checksum} True" and not list(install.rglob("*.kernel"))


@pytest.mark.exhaustive
def test_an_upgrade_under_a_running_process_does_not_poison_the_cache(install, checksum):
    upgrade = f"""
    import pathlib, oceannb.formulas.philox
    formula = pathlib.Path("{install}/oceannb/formulas/philox.py")
    formula.write_text(formula.read_text().replace("range(10)", "range(12)"))
    """
    assert processes.run(upgrade + FILL, package=install).split()[0] == checksum
    assert processes.run(FILL, package=install).split()[0] != checksum


CHANGES_TO_NUMBA = ["pass", "del numba.core.registry.cpu_target", "del numba.core.compiler.Flags"]


@pytest.mark.parametrize("change", sweep(CHANGES_TO_NUMBA, *CHANGES_TO_NUMBA[1:]))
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
    command = [sys.executable, "-m", "oceannb", "compile"]
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert str(tmp_path) in subprocess.check_output(
        command, env=variables, text=True, timeout=DEADLINE
    )
    source = """
    import torch, transformers
    config = transformers.GPT2Config(n_layer=1)
    with onb.patch_torch():
        transformers.GPT2LMHeadModel(config)(torch.randint(99, (2, 9)))
    onb.materialize(onb.deferred_init(transformers.GPT2LMHeadModel, config).bfloat16())
    onb.hann_window(400), onb.get_window(("kaiser", 14), 2048, dtype="float64")
    onb.copy(np.empty((99, 300), "float16"), np.ones((99, 300), "float32"))
    rng.zipf(2, 999), rng.vonmises(0, [1, 2])
    print(compiled)
    """
    assert processes.run(LOGGING + USUAL + source, NUMBA_CACHE_DIR=tmp_path) == "[]"


def test_the_compile_command_names_its_groups():
    with pytest.raises(AssertionError, match="no group 'all', only random, torch, copies, windows"):
        processes.run("from oceannb.__main__ import main; main()", "compile", "all")


def test_the_compile_command_with_nowhere_to_write():
    source = """
        import os, runpy
        os.access, sys.argv[1:] = lambda *_: False, ["compile"]
        runpy.run_module("oceannb", run_name="__main__")
    """
    with pytest.raises(AssertionError, match="set NUMBA_CACHE_DIR"):
        processes.run(source)
