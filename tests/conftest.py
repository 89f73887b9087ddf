import ctypes
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

import oceannb as onb
from oceannb.engine import calls

SIMULATED = bool(os.environ.get("NUMBA_ENABLE_CUDASIM"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("OCEANNB_TEST_EXAMPLES", 15 if SIMULATED else 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Those tests need the real compiler, which the simulator replaces.
collect_ignore = ["test_cuda_checks.py"] if SIMULATED else []
collect_ignore += [] if os.environ.get("OCEANNB_STAND_IN") else ["stand_in"]

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture
def emulated_gpu(monkeypatch):
    """Makes `device="cuda"` compile each kernel to a cubin, check it, and run its IR here."""
    pytest.importorskip("numba_cuda")
    from .support import emulation

    if onb.cuda.is_available():
        pytest.skip("a GPU or the simulator is in use")
    emulation.install(monkeypatch)
    yield "cuda"
    calls.plans.clear()


def _device(request):
    if request.param == "emulated":
        return request.getfixturevalue("emulated_gpu")
    if request.param == "cuda" and not onb.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    return _device(request)


@pytest.fixture(params=["cpu", CUDA, "emulated"])
def every_device(request):
    return _device(request)


@pytest.fixture
def scribbled_memory():
    """As `MALLOC_PERTURB_`. Right values that were left in freed memory would hide a read of it."""
    perturb, is_linux = -6, sys.platform == "linux"
    set_option = ctypes.CDLL(None).mallopt if is_linux else lambda *_: None
    set_option(perturb, 85)
    yield
    set_option(perturb, 0)


@pytest.fixture(autouse=True)
def _same_start():
    onb.manual_seed(0)
    yield
    onb.set_num_threads(os.cpu_count())
