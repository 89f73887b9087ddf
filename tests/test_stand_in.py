"""The CUDA host path, through the real compiler and bindings, on the stand-in driver."""

import re
import shutil

import pytest

from . import stand_in
from .support import processes

pytest.importorskip("numba_cuda")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return stand_in.build(tmp_path_factory.mktemp("driver")) | {"NUMBA_ENABLE_CUDASIM": 0}


def run_tests(driver, *arguments, sabotage=""):
    source = f"""
        import os, pytest
        {sabotage}
        os.chdir({str(processes.ROOT)!r})
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
    """
    printed = processes.run(source, *arguments, **driver, OCEANNB_TEST_EXAMPLES=8)
    return int(re.search(r"(\d+) passed", printed)[1])


def test_the_host_path(driver):
    assert run_tests(driver, "tests/stand_in") > 40


@pytest.mark.exhaustive
def test_some_gpu_tests(driver):
    files = "tests/test_cuda_arrays.py", "tests/test_habits.py"
    assert run_tests(driver, *files, "-m", "gpu") > 1


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name, replacement, test",
    [
        ("ordering.order", "lambda *pair: None", "in_order_on_both"),
        ("ordering.refuse_capture", "lambda *reason: None", "cannot_record and own"),
        ("contexts._Active.__exit__", "lambda *exception: None", "context_is_kept"),
    ],
)
def test_the_stand_in_finds_faults(driver, name, replacement, test):
    sabotage = f"from oceannb.backends.cuda import driver; driver.{name} = {replacement}"
    with pytest.raises(AssertionError, match=r"\d failed"):
        run_tests(driver, "tests/stand_in", "-x", "-k", test, sabotage=sabotage)


@pytest.mark.exhaustive
def test_a_second_process_compiles_nothing(driver, tmp_path):
    source = """
        from oceannb.backends.cuda.driver import cubins
        compile_cubin, compiled = cubins.compile_cubin, []
        cubins.compile_cubin = lambda *key: compiled.append(key) or compile_cubin(*key)
        onb.randn(5, device="cuda")
        onb.empty(70, 70, device="cuda:1").T.contiguous()
        print(len(compiled))
    """
    runs = [processes.run(source, **driver, NUMBA_CACHE_DIR=tmp_path) for _ in range(2)]
    assert runs == ["4", "0"]
    other_linker = """
        from cuda.bindings import nvjitlink
        nvjitlink.version = lambda: (99, 0)"""
    assert processes.run(other_linker + source, **driver, NUMBA_CACHE_DIR=tmp_path) == "4"


@pytest.mark.parametrize("library", ["nvvm", "nvrtc"])
def test_a_missing_compiler_is_named(driver, library):
    source = """
        from cuda import pathfinder
        def load(name, load=pathfinder.load_nvidia_dynamic_lib):
            if name == sys.argv[1]:
                raise pathfinder.DynamicLibNotFoundError(name)
            return load(name)
        pathfinder.load_nvidia_dynamic_lib = load
        try:
            onb.zeros(1, device="cuda")
        except RuntimeError as error:
            print(onb.cuda.is_available(), error)
    """
    assert re.match(
        f"False .* {library} is missing.* cuda13", processes.run(source, library, **driver)
    )


def test_a_linker_older_than_the_compiler_is_named(driver):
    source = """
        from cuda.bindings import nvjitlink
        nvjitlink.version = lambda: (12, 3)
        try:
            onb.zeros(1, device="cuda")
        except RuntimeError as error:
            print(onb.cuda.is_available(), error)
    """
    assert re.match(r"False .*nvJitLink 12\.3 .* NVVM 13\.\d", processes.run(source, **driver))


def test_a_forked_child_gets_an_error_and_frees_nothing(driver):
    source = """
        import os
        tensor = onb.zeros(3, device="cuda")
        if not os.fork():
            try:
                tensor.cpu()
            except RuntimeError as error:
                print(error, flush=True)
            del tensor
            os._exit(0)
        os.wait()
        print(tensor.tolist())
    """
    assert re.fullmatch(
        r".*does not survive a fork.*\n\[0.0, 0.0, 0.0\]", processes.run(source, **driver)
    )
