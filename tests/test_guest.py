"""oceannb leaves the rest of the process as it found it."""

import importlib.util
import textwrap

import numpy as np
import pytest

import oceannb as onb

from .support import processes
from .support.sweeps import sweep

MODES = ["torch.set_flush_denormal(True)", "libm.fesetround(0x800)"]
LAYERS = ["default", "omp", "workqueue"]


def test_importing_loads_nothing_heavy():
    heavy = "numba llvmlite torch scipy dask cuda cupy tqdm ml_dtypes"
    assert (
        processes.run(f"print([name for name in {heavy.split()} if name in sys.modules])") == "[]"
    )


def test_a_patched_float32_model_needs_no_narrow_dtypes():
    source = """
        import torch
        with onb.patch_torch():
            torch.nn.TransformerEncoderLayer(8, 2, 8)
        print("ml_dtypes" in sys.modules)
    """
    assert processes.run(source) == "False"


@pytest.mark.skipif(not importlib.util.find_spec("numba.np.ufunc.tbbpool"), reason="no TBB build")
def test_tbb_is_found_where_pip_put_it():
    source = """
        import importlib.metadata, numba
        onb.set_num_threads(2)
        onb.randn(10**7), onb.randn(10**7)
        print(numba.threading_layer() == "tbb", any(importlib.metadata.distributions(name="tbb")))
    """
    in_use, installed = processes.run(source, NUMBA_NUM_THREADS=2).split()
    assert in_use == "True" or installed == "False"


@pytest.mark.parametrize("layer", LAYERS)
def test_python_threads_and_forks(layer):
    source = """
        import os, zlib
        from concurrent.futures import ThreadPoolExecutor
        def checksum(_=None):
            return zlib.crc32(onb.Filler.normal(seed=1).new((1500, 1500)).T.contiguous().numpy())
        def in_a_child(_=None):
            if (child := os.fork()) == 0:
                os._exit(checksum() != expected)
            return os.waitpid(child, 0)[1]
        expected = checksum()
        assert in_a_child() == 0
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(checksum, range(60))
            assert in_a_child() == 0 and pool.submit(in_a_child).result() == 0
            assert set(results) == {expected}
        print(checksum() == expected)
    """
    assert processes.run(source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=3) == "True"


@pytest.mark.parametrize("layer", sweep(LAYERS, "default"))
def test_settings_are_left_alone(layer):
    source = """
        import multiprocessing, torch
        torch.set_num_threads(1)
        onb.set_num_threads(2)
        onb.randn(10**7)
        import numba
        start_method = multiprocessing.get_start_method(allow_none=True)
        print(torch.get_num_threads(), start_method, numba.get_num_threads())
    """
    assert processes.run(source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=3) == "1 None 3"


@pytest.mark.parametrize("layer", sweep(LAYERS[:2], "default"))
def test_data_loader_workers_differ_and_repeat(layer):
    source = """
        import torch
        class Noise(torch.utils.data.Dataset):
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return onb.randn(10**6)[0].item()
        def two_epochs():
            onb.manual_seed(1)
            loader = torch.utils.data.DataLoader(Noise(), num_workers=2, timeout=120)
            return [Noise()[0], *(x.item() for _ in range(2) for x in loader), Noise()[0]]
        first = two_epochs()
        print(len(set(first)), first == two_epochs(), first[-1] == onb.random.normal_at(1, 1, 0))
    """
    assert processes.run(source, NUMBA_THREADING_LAYER=layer) == "10 True True"


def test_the_default_thread_count():
    assert processes.run("print(onb.get_num_threads())", NUMBA_NUM_THREADS=5) == "5"
    pinned = """
        import os
        os.environ.pop("NUMBA_NUM_THREADS", None)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(onb.get_num_threads())
    """
    assert processes.run(pinned) == "1"


OWN_PARALLEL_CODE = """
        import numba, os
        @numba.njit(parallel=True)
        def total(n):
            result = 0
            for i in numba.prange(n):
                result += i
            return result
"""


@pytest.mark.parametrize(
    "parent, child", [("total(9)", "onb.randn(10**7)"), ("onb.randn(10**7)", "total(9)")]
)
def test_forks_beside_the_users_own_openmp(parent, child):
    source = f"""
        {parent}
        if os.fork() == 0:
            for name in [name for name in sys.modules if name.startswith("oceannb")]:
                del sys.modules[name]
            import oceannb as onb
            {child}
            os._exit(0)
        print(os.wait()[1])
    """
    variables = {"NUMBA_THREADING_LAYER": "omp", "NUMBA_NUM_THREADS": 2}
    assert processes.run(OWN_PARALLEL_CODE + source, **variables) == "0"


def test_tbb_as_pip_install_target_records_it(tmp_path):
    record = tmp_path / "tbb-2022.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: tbb\nVersion: 2022.0\n")
    (record / "RECORD").write_text("../../lib/libtbb.so.12,,\n")
    source = "sys.path.insert(0, sys.argv[1]); onb.ones(1); print(onb.ones(10**7).numpy().min())"
    assert processes.run(source, tmp_path, NUMBA_NUM_THREADS=2) == "1.0"


@pytest.mark.exhaustive
def test_spawned_loader_workers_differ_and_repeat(tmp_path):
    script = tmp_path / "loader.py"
    source = """
        import torch, oceannb as onb
        onb.manual_seed(5)
        class Noise(torch.utils.data.Dataset):
            def __init__(self):
                self.own = onb.Generator(6)
            def __len__(self):
                return 2
            def __getitem__(self, index):
                generators = None, self.own, onb.Generator(7)
                return [onb.rand(1, generator=generator).item() for generator in generators]
        def epoch():
            options = dict(num_workers=2, multiprocessing_context="spawn", timeout=120)
            return list(torch.utils.data.DataLoader(Noise(), None, **options))
        if __name__ == "__main__":
            torch.manual_seed(1)
            draws = epoch() + epoch()
            torch.manual_seed(1)
            print([len(set(column)) for column in zip(*draws)], epoch() == draws[:2])
    """
    script.write_text(textwrap.dedent(source))
    launch = "import subprocess; sys.exit(subprocess.call([sys.executable, sys.argv[1]]))"
    assert processes.run(launch, script) == "[4, 4, 1] True"


@pytest.mark.parametrize("layer", ["default", "workqueue"])
@pytest.mark.parametrize("mode", sweep(MODES, MODES[0]))
def test_the_callers_floating_point_mode(mode, layer):
    source = f"""
        import ctypes, torch, zlib
        from concurrent.futures import ThreadPoolExecutor
        libm, tiny = ctypes.CDLL("libm.so.6"), 5e-324
        def checksums():
            tensors = [
                onb.windows.gaussian(512, 7),
                onb.full(4, 1e-40),
                onb.tensor([1e-40]),
                onb.Filler.normal(0, 1e-39, seed=1).new(10**6),
                onb.Filler.normal(0, 1e-39, seed=1).fill_async(onb.empty(10**6)).result().double(),
            ]
            return [zlib.crc32(tensor.numpy()) for tensor in tensors]
        def in_the_mode():
            {mode}
            before = tiny + tiny, libm.fegetround()
            return checksums(), before == (tiny + tiny, libm.fegetround())
        print(ThreadPoolExecutor().submit(in_the_mode).result() if sys.argv[1:] else in_the_mode())
    """
    usual = processes.run(source.replace(mode, "").replace(" torch,", ""))
    variables = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": 4}
    assert processes.run(source, *["thread"] * (layer != "default"), **variables) == usual


def test_flushed_subnormals_on_windows():
    """Its C library is played by torch's switch, with the documented bits of `_controlfp`."""
    source = """
        import ctypes, torch, types
        from oceannb.core import entry
        DENORMALS, FLUSH, MASKED_EXCEPTIONS = 0x0300_0000, 0x0100_0000, 0x0008_001F
        def controlfp(new, mask):
            if mask & DENORMALS:
                torch.set_flush_denormal(new & DENORMALS == FLUSH)
            return MASKED_EXCEPTIONS | (0 if entry.is_default_mode() else FLUSH)
        onb.full(4, 1.0)
        entry.sys = types.SimpleNamespace(platform="win32")
        ctypes.CDLL = {"ucrtbase": types.SimpleNamespace(_controlfp=controlfp)}.__getitem__
        torch.set_flush_denormal(True)
        print(onb.full(4, 1e-40).numpy().view("i4")[0], entry.is_default_mode())
    """
    assert processes.run(source) == "71362 False"


@pytest.mark.parametrize("spec", [("chebwin", 6000), ("dpss", 400), ("kbd", 2000)])
def test_numpys_error_settings_change_no_window(spec):
    with np.errstate(all="raise"):
        assert onb.get_window(spec, 1000, fftbins=False).numpy().max() > 0.99


def test_the_demo_runs():
    printed = processes.run("import runpy; runpy.run_module('oceannb', run_name='__main__')")
    assert "bit for bit: True" in printed and "NumPy" in printed


@pytest.mark.parametrize("call", ["onb.Filler(2).fill(y)", "onb.Filler(2).add_to(y)"])
@pytest.mark.exhaustive
def test_a_first_call_inside_the_compiler_of_a_torch_imported_later(call):
    source = f"""
        assert "torch" not in sys.modules
        import torch, warnings
        def function(x):
            y = x * 0
            {call}
            return x + y
        graphs = []
        compiled = torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph)
        warnings.simplefilter("error", UserWarning)
        print([compiled(torch.ones(1)).item() for _ in range(3)], len(graphs))
    """
    assert processes.run(source) == "[3.0, 3.0, 3.0] 2"
