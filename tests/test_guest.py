"""oceannb leaves the rest of the process as it found it."""

import importlib.util

import pytest

from .support import processes

LAYERS = ["default", "omp", "workqueue"]


def test_importing_loads_nothing_heavy():
    heavy = "numba llvmlite torch scipy dask cuda cupy tqdm ml_dtypes"
    assert (
        processes.run(f"print([name for name in {heavy.split()} if name in sys.modules])") == "[]"
    )


@pytest.mark.skipif(not importlib.util.find_spec("numba.np.ufunc.tbbpool"), reason="no TBB build")
def test_tbb_is_found_where_pip_put_it():
    source = """
        import importlib.metadata, numba
        onb.set_num_threads(2)
        onb.randn(10**6)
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


@pytest.mark.parametrize("layer", LAYERS)
def test_settings_are_left_alone(layer):
    source = """
        import multiprocessing, torch
        torch.set_num_threads(1)
        onb.set_num_threads(2)
        onb.randn(10**6)
        import numba
        start_method = multiprocessing.get_start_method(allow_none=True)
        print(torch.get_num_threads(), start_method, numba.get_num_threads())
    """
    assert processes.run(source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=3) == "1 None 3"


@pytest.mark.parametrize("layer", LAYERS[:2])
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


def test_ctrl_c_stops_a_long_fill():
    source = """
        import math, os, signal, threading, time
        def slow(index):
            x = float(index)
            for _ in range(20):
                x = math.sin(x)
            return 2 + x
        filler, target = onb.Filler.from_function(slow), np.zeros(1 << 28, np.uint8)
        def interrupt():
            while not target[0]:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            filler.fill(target)
        except KeyboardInterrupt:
            print(np.count_nonzero(target) < target.size // 4, onb.ones(10**7).numpy().min())
    """
    assert processes.run(source) == "True 1.0"


def test_the_demo_runs():
    printed = processes.run("import runpy; runpy.run_module('oceannb', run_name='__main__')")
    assert "bit for bit: True" in printed and "NumPy" in printed
