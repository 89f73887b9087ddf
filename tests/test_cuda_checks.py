"""The checks that stand in for a GPU each catch a kernel that is wrong on purpose."""

import re

import numpy as np
import pytest
from numba import cuda

import oceannb as onb
from oceannb.backends.cuda import kernels, maps

from .support import cubins, emulation, processes

SIMULATOR_RUN = """
    import pytest
    {sabotage}
    sys.exit(pytest.main(["-q", "-m", "gpu", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


def fused(out, a):
    out[0] = out[1] * a + out[2]


def approximate(out, a):
    out[0] = cuda.libdevice.fast_sinf(a)


def spilling(out, a):
    local = cuda.local.array(1024, np.float32)
    for i in range(out.size):
        local[i] = out[i] + a
    out[0] = local[int(a)]


def narrow(out, a):
    for i in range(4):
        out[i] = a


@pytest.mark.parametrize(
    "function, fault",
    [
        (fused, "an unpinned product"),
        (approximate, "an approximate instruction"),
        (spilling, "a spill"),
        (narrow, "a narrow store"),
    ],
)
def test_inspecting_a_cubin_finds_faults(function, fault, emulated_gpu):
    library = cubins.build(cuda.jit(function), (np.ones(64, "f4"), np.float32(1)))
    assert fault in cubins.faults(library, store_bits=128)


@pytest.mark.parametrize(
    "work, pattern, replacement",
    [
        (
            lambda device: onb.Filler.normal(seed=1).new(999, device=device),
            "3528531795",
            "3528531797",
        ),
        (
            lambda device: onb.tensor(
                np.arange(4900).reshape(70, 70), device=device
            ).T.contiguous(),
            r'call void @"llvm.nvvm.barrier0"\(\)',
            "",
        ),
    ],
    ids=["a wrong Philox multiplier", "no barriers"],
)
def test_running_the_ir_finds_faults(work, pattern, replacement, emulated_gpu, monkeypatch):
    def launch_edited(launch, stream):
        library = cubins.build(launch.kernel, launch.arguments)
        edited = emulation.HostKernel(library, lambda text: re.sub(pattern, replacement, text))
        edited.run(launch.blocks, launch.threads, launch.arguments)

    assert work("cuda").tolist() == work("cpu").tolist()
    monkeypatch.setattr(maps, "launch", launch_edited)
    assert work("cuda").tolist() != work("cpu").tolist()


def test_aligned_rows_take_the_vector_kernel(emulated_gpu, monkeypatch):
    widths, make = [], kernels.map_kernel
    monkeypatch.setattr(kernels, "map_kernel", lambda *key: widths.append(key[-2]) or make(*key))
    onb.Filler.normal(0.125, seed=1).fill(
        onb.empty(5, 64, device="cuda")[:, 1:63], global_shape=(9, 64), offset=(2, 1)
    )
    assert widths == [1, 4, 1]


@pytest.mark.exhaustive
def test_the_gpu_tests_pass_on_the_simulator():
    source = SIMULATOR_RUN.format(sabotage="")
    printed = processes.run(source, processes.ROOT / "tests", NUMBA_ENABLE_CUDASIM=1)
    assert int(re.search(r"(\d+) passed", printed)[1]) > 200


@pytest.mark.exhaustive
def test_the_simulator_finds_a_launch_that_runs_over():
    sabotage = (
        "from oceannb.backends.cuda import plans; exact = plans.volume; "
        "plans.volume = lambda axes: exact(axes) + 1"
    )
    test = f"{processes.ROOT}/tests/test_catalogue.py::test_a_constant_in_any_strides"
    with pytest.raises(AssertionError, match="differ"):
        processes.run(SIMULATOR_RUN.format(sabotage=sabotage), test, "-x", NUMBA_ENABLE_CUDASIM=1)


@pytest.mark.exhaustive
def test_kernels_compile_without_numpys_row_stack():
    source = """
        vars(np).pop("row_stack", None)
        import pytest
        from tests.support import emulation
        emulation.install(pytest.MonkeyPatch())
        print(onb.arange(3, device="cuda").tolist())
    """
    if onb.cuda.is_available():
        pytest.skip("a GPU is in use")
    assert processes.run(source) == "[0, 1, 2]"
