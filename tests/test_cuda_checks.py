"""The checks that stand in for a GPU each catch a kernel that is wrong on purpose."""

import re

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import ir
from numba import cuda, types
from numba.extending import intrinsic

import oceannb as onb
from asv_bench.benchmarks import instructions
from oceannb.backends.cuda import grid, kernels
from oceannb.backends.cuda.launches import Launchable
from oceannb.backends.machine import traced

from .support import cubins, emulation, processes

_divided = traced(types.int64)(grid.divide)
divided = numba.njit(lambda index, multiplier, shift: _divided(index, multiplier, shift))

SIMULATOR_RUN = """
    import pytest
    {sabotage}
    sys.exit(pytest.main(["-q", "-m", "gpu", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


@intrinsic
def floats_at(typing_context, address):
    def emit(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(address), emit


def fused(words):
    out = floats_at(words[0])
    out[0] = out[1] * out[3] + out[2]


def approximate(words):
    out = floats_at(words[0])
    out[0] = cuda.libdevice.fast_sinf(out[1])


def spilling(words):
    out, local = floats_at(words[0]), cuda.local.array(1024, np.float32)
    for i in range(words[1]):
        local[i] = out[i] + out[0]
    out[0] = local[int(out[1])]


def narrow(words):
    for i in range(4):
        floats_at(words[0])[i] = words[1]


@pytest.mark.parametrize(
    "card, architecture", [((9, 0), 90), ((10, 3), 103), ((10, 7), 103), ((12, 9), 121)]
)
def test_a_card_that_is_newer_than_nvvm_gets_the_nearest_architecture(card, architecture):
    kernel = Launchable(cuda.jit(narrow), (2,), (1, 1), "narrow")
    cubin = cubins.build(kernel, card).stored.partition(b"\n")[2]
    assert f"sm_{architecture}" in instructions.inspect_cubin("nvdisasm", cubin)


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
    built = cubins.build(Launchable(cuda.jit(function), (2,), (1, 1), None))
    assert fault in cubins.faults(built, store_bits=128)


@pytest.mark.parametrize(
    "work, pattern, replacement",
    [
        (
            lambda device: onb.Filler.normal(np.float32(0), seed=1).new(999, device=device),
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
    def load_edited(device, kernel, blocks):
        library = cubins.build(kernel).library
        edited = emulation.HostKernel(library, lambda text: re.sub(pattern, replacement, text))
        return lambda stream, *words: edited.run(blocks, kernel.threads, words)

    assert work("cuda").tolist() == work("cpu").tolist()
    emulation.install(monkeypatch, load_edited)
    assert work("cuda").tolist() != work("cpu").tolist()


def test_aligned_rows_take_the_vector_kernel(emulated_gpu, monkeypatch):
    widths, make = [], kernels.map_kernel
    monkeypatch.setattr(
        kernels, "map_kernel", lambda *key: widths.append(key[-1].width) or make(*key)
    )
    onb.Filler.normal(0.125, seed=1).fill(
        onb.empty(5, 64, device="cuda")[:, 1:63], global_shape=(9, 64), offset=(2, 1)
    )
    assert widths == [1, 4, 1]
    widths.clear()
    transposed = onb.Filler.normal(0.125, seed=1).fill(onb.empty(64, 5, device="cuda").T)
    assert (
        widths == [4]
        and transposed.tolist() == onb.Filler.normal(0.125, seed=1).new((5, 64)).tolist()
    )


@given(st.integers(1, 2**62) | st.integers(1, 99), st.integers(0, 2**62))
def test_the_kernels_division_is_exact(size, index):
    for dividend in (index, index // size * size, max(index // size * size - 1, 0)):
        assert divided(dividend, *grid.axis_row(size, ())[1:]) == dividend // size


@pytest.mark.exhaustive
def test_the_gpu_tests_pass_on_the_simulator():
    source = SIMULATOR_RUN.format(sabotage="")
    printed = processes.run(source, processes.ROOT / "tests", NUMBA_ENABLE_CUDASIM=1)
    assert int(re.search(r"(\d+) passed", printed)[1]) > 200


@pytest.mark.exhaustive
def test_the_simulator_finds_a_launch_that_runs_over():
    sabotage = (
        "from oceannb.backends.cuda import planner; exact = planner.volume; "
        "planner.volume = lambda axes: exact(axes) + 1"
    )
    test = f"{processes.ROOT}/tests/test_catalogue.py::test_a_constant_in_any_strides"
    with pytest.raises(AssertionError, match="differ"):
        processes.run(SIMULATOR_RUN.format(sabotage=sabotage), test, "-x", NUMBA_ENABLE_CUDASIM=1)


@pytest.mark.exhaustive
def test_kernels_compile_without_numpys_row_stack_and_leave_it_out():
    source = """
        vars(np).pop("row_stack", None)
        np.__all__ = [name for name in np.__all__ if name != "row_stack"]
        import pytest
        from tests.support import emulation
        emulation.install(pytest.MonkeyPatch())
        print(onb.arange(3, device="cuda").tolist(), hasattr(np, "row_stack"))
    """
    if onb.cuda.is_available():
        pytest.skip("a GPU is in use")
    assert processes.run(source) == "[0, 1, 2] False"


def test_a_failure_of_the_compiler_names_the_versions(emulated_gpu, monkeypatch):
    monkeypatch.setattr(cuda, "compile", lambda *_, **__: np.gone)
    with pytest.raises(RuntimeError, match=rf"numba-cuda 0\.\d+.*numpy {np.__version__}.*NVVM 1"):
        cubins.build(Launchable(cuda.jit(fused), (2,), (1, 1), "some"))


LISTING = """
        /*0000*/ S2R R0, SR_TID.X ;
        /*0010*/ @P0 EXIT ;
.L_x_0:
        /*0020*/ @!P0 BRA `(.L_x_1) ;
        /*0030*/ CALL.ABS.NOINC `(slow) ;
        /*0040*/ BRA `(.L_x_2) ;
.L_x_1:
        /*0050*/ FMUL R3, R4, R5 ;
        /*0060*/ FMUL R3, R4, R5 ;
        /*0070*/ FMUL R3, R4, R5 ;
.L_x_2:
        /*0080*/ @P1 BRA `(.L_x_3) ;
        /*0090*/ STG.E.128 desc[UR4][R4.64], R24 ;
.L_x_3:
        /*00a0*/ @!P0 BRA `(.L_x_0) ;
        /*00b0*/ EXIT ;
"""


def test_a_count_follows_the_way_that_stores_and_calls_nothing():
    assert instructions.start_and_turn(LISTING) == (3, 7)


@pytest.mark.exhaustive
def test_the_counted_targets():
    normals = [instructions.count(f"normal {dtype}") for dtype in ("float32", "bfloat16")]
    aligned, ragged = (instructions.count(f"normal shard, rows of 4,09{k}") for k in (6, 7))
    assert all(30 < normal.instructions < 51 for normal in normals)
    assert ragged.instructions < 1.5 * aligned.instructions
    assert instructions.count("transposing copy, ragged").registers <= 40
