"""The speed targets: each row of the table of ratios, with its contests and its goals."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from llvmlite.binding import get_host_cpu_features

from . import (
    building,
    computing,
    deferring,
    elsewhere,
    legacy_grid,
    monte_carlo,
    rearranging,
    sampling,
    specialists,
    survey,
    views,
)
from . import contests as c
from . import fixed_costs as fixed
from . import generator_grid as grid
from .method import Contest
from .programs import PROGRAMS


class Target(NamedTuple):
    """One row of the table. Its ratio is the geometric mean of its contests' ratios."""

    must: float  # a row whose ratio is lower is reported as short
    aim: float  # the ratio that is hoped for
    contests: dict[str, Callable[[], Contest]]  # by the name of the case, what sets each one up
    floor: float = 0  # the ratio that the worst of several contests must reach
    threads: int | None = None  # the limit for oceannb and torch, or None for all cores


def single(must: float, aim: float, contest: Callable[..., Contest], *arguments: object) -> Target:
    """Return a row of one contest, `contest(*arguments)`."""
    return Target(must, aim, {"": partial(contest, *arguments)})


PERMUTATIONS = {
    "2-D uint8": ((8000, 9000), (1, 0), "uint8"),
    "2-D float16": ((6000, 6000), (1, 0), "float16"),
    "2-D float64": ((3001, 4003), (1, 0), "float64"),
    "3-D reversed float32": ((256, 300, 260), (2, 1, 0), "float32"),
    "3-D batched float32": ((100, 512, 400), (0, 2, 1), "float32"),
    "3-D outer swap float32": ((400, 500, 100), (1, 0, 2), "float32"),
    "attention heads float16": ((32, 1024, 16, 64), (0, 2, 1, 3), "float16"),
    "NCHW to NHWC float32": ((96, 64, 56, 56), (0, 2, 3, 1), "float32"),
    "NHWC to NCHW float32": ((96, 56, 56, 64), (0, 3, 1, 2), "float32"),
    "HWC to CHW uint8": ((4320, 7680, 3), (2, 0, 1), "uint8"),
    "CHW to HWC uint8": ((3, 4320, 7680), (1, 2, 0), "uint8"),
    "5-D int16": ((24, 32, 40, 36, 30), (3, 0, 4, 2, 1), "int16"),
    "6-D reversed float32": ((12, 16, 20, 14, 18, 16), (5, 4, 3, 2, 1, 0), "float32"),
    "6-D float64": ((10, 16, 12, 15, 20, 16), (2, 5, 0, 4, 1, 3), "float64"),
}


def _permutations(against_own: bool) -> dict[str, Callable[[], Contest]]:
    return {name: partial(c.permutation, *case, against_own) for name, case in PERMUTATIONS.items()}


def _windows(*lengths: int, with_torch: bool = True) -> dict[str, Callable[[], Contest]]:
    return {name: partial(c.windows, name, *lengths, with_torch) for name in c.CLOSED_FORM_WINDOWS}


_OUT_OF_CACHE = {
    f"{kind} {dtype} at +{misalignment}": partial(c.out_of_cache, kind, dtype, misalignment)
    for kind in ("uniform", "normal")
    for dtype in ("float32", "float64", "bfloat16")
    for misalignment in (0, 16, 8, 1)
}

_SCALED = {case: partial(computing.scaled_copy, case) for case in computing.SCALED_COPIES}
_CHANGING = {call: partial(computing.changing_scalars, call) for call in ("fill", "add_to", "copy")}

_CLOSED_FORMS = {k: partial(sampling.distribution, k, *x) for k, x in sampling.CLOSED_FORMS.items()}
_POISSON_RATES = {
    f"0 to {most}": partial(sampling.poisson_rates, most) for most in (100, 300, 1000)
}


def _rival(must: float, aim: float, contest: Callable[..., Contest], *arguments: object) -> Target:
    """Return a row of one contest against a specialist library, on one thread."""
    return single(must, aim, contest, *arguments)._replace(threads=1)


_randompack = specialists.against_randompack
_gamma = partial(_randompack, "gamma", shape=2.5)
_cpu = get_host_cpu_features()
_ONLY_AVX2 = _cpu.get("avx2") and not _cpu.get("avx512f")
SPECIALISTS = {
    "normal float32 against randompack": _rival(1.5, 4, _randompack, "normal", "float32"),
    "normal float64 against randompack": _rival(
        0.8 if _ONLY_AVX2 else 1, 2, _randompack, "normal", "float64"
    ),
    "uniform float32 against randompack": _rival(0.35, 1, _randompack, "uniform", "float32"),
    "gamma float32 against randompack": _rival(1.5, 4, _gamma, "float32"),
    "gamma float64 against randompack": _rival(1.5, 4, _gamma, "float64"),
    "rng against mkl_random": Target(0.8, 1, specialists.MKL, 0.8, threads=1),
    "rng against parallel-numpy-rng, all threads": Target(1, 2, specialists.PARALLEL_NUMPY, 1),
    "normal float32 against OpenCV": _rival(1, 4, specialists.against_opencvs_randn),
    "transpose against OpenCV": _rival(1, 1.5, specialists.transposes, 1, 8192, 8192),
    "NCHW to NHWC against OpenCV": _rival(1, 1.5, specialists.transposes, 96, 64, 56 * 56),
    "normalised image against JAX and OpenCV": _rival(1, 1.5, specialists.normalised_image),
}

GENERATOR = {
    "whole programs with rng": Target(1.6, 3, PROGRAMS, 0.9),
    "rng.normal, 2^24 values": single(3, 8, sampling.generator_normal, 1 << 24),
    "rng.normal, one value": single(0.7, 1, sampling.generator_normal, None),
    "every rng method, up to 100 values": Target(2, 4, grid.cases(None, 10, 100), 0.7),
    "every rng method, 10^3 and 10^4 values": Target(3, 6, grid.cases(10**3, 10**4), 0.7),
    "every rng method, 10^6 values": Target(0.7, 1, grid.cases(10**6), 0.7),
    "every RandomState method, 1 to 10^6 values": Target(
        4, 8, legacy_grid.cases(None, 100, 10**4, 10**6), 0.8
    ),
    "rarer distributions": Target(4, 10, grid.NEW_DISTRIBUTIONS, 2),
    "many rows from rng": Target(2, 5, grid.MANY_ROWS, 2),
    "one choice from 10^6 weights": single(0.7, 1, grid.one_choice),
    "Monte Carlo by fill_at against Numba's generators": single(2, 5, monte_carlo.price),
}

TORCH = {
    "building GPT-2 small, patched": single(3, 6, building.gpt2),
    "building ResNet-50, patched": single(3, 6, building.resnet),
    "10,000 patched normal_ of 16 elements": single(0.1, 0.35, building.small_draws, 16),
    "10,000 patched normal_ of 4096": single(1.5, 3, building.small_draws, 4096),
    "patched randn(16), rand(1) and randint": Target(0.2, 0.35, building.SMALL_TENSORS, 0.2),
    "patched torch.distributions": Target(3, 8, building.SAMPLES, 3),
    "GPT-2 medium, deferred and materialised": single(5, 10, deferring.gpt2_medium),
    "one rank's eighth of a Llama against the whole": single(4, 8, deferring.one_rank),
    "one rank loads its eighth of a checkpoint": single(0.8, 1.5, deferring.checkpoint),
    "deferring trunc_normal_ at 3 sigmas": single(2, 5, deferring.truncated),
    "trunc_normal_ with bounds out of reach": single(0.8, 1, deferring.truncated_out_of_reach),
}

FIXED_COSTS = {
    "a new normal filler, 16 elements": single(0.3, 1, fixed.new_normal_filler),
    "a new constant filler": Target(0.8, 1, fixed.CONSTANTS, 0.8),
    "a new size against a repeated one": Target(0.5, 1, fixed.NEW_SIZES, 0.5),
    "concatenate of 3,000 ragged arrays": Target(0.5, 1, fixed.RAGGED, 0.5),
    "frame of a short block": Target(0.8, 2, fixed.FRAMES, 0.8),
    "overlap_add of a short block": Target(0.8, 2, fixed.SUMS, 0.8),
    "overlap_add of 4 frames of 384": single(0.8, 2, fixed.few_frames),
    "windows of 100 to 4,000, against SciPy": Target(1.5, 4, _windows(100, 4000, with_torch=False)),
    "a cycle of 1,300 strided shapes": Target(0.3, 0.8, fixed.STRIDED_CYCLES, 0.3),
    "constants into 0.5 to 4 MiB": Target(0.8, 1, fixed.MID_CONSTANTS, 0.8),
    "from_function against a loop, one thread": Target(0.7, 1, fixed.OWN_FUNCTIONS, 0.7, threads=1),
}

TARGETS = {
    "large random fills against cached ones": Target(0.75, 1, _OUT_OF_CACHE, 0.75),
    "normal float32": single(4, 8, c.random_fill, "normal", "float32"),
    "uniform float32": single(4, 8, c.random_fill, "uniform", "float32"),
    "normal bfloat16": single(4, 8, c.random_fill, "normal", "bfloat16"),
    "normal float16": single(4, 8, c.random_fill, "normal", "float16"),
    "normal float64": single(3, 6, c.random_fill, "normal", "float64"),
    "uniform float64": single(1.5, 3, c.random_fill, "uniform", "float64"),
    "truncated normal": single(15, 40, c.truncated_normal),
    "log-normal": single(4, 8, c.log_normal),
    "integers below 1000": single(2.5, 6, c.integers),
    "column shard": single(0.5, 0.9, c.awkward_target, False, 768),
    "transposed target": single(0.5, 0.9, c.awkward_target, True, 4096),
    "constant": single(1, 1.5, c.constant, 1.5),
    "constant against memset": single(0.9, 1.2, c.constant, 1.5, True),
    "zero against memset": single(0.9, 1.2, c.constant, 0, True),
    "arange int64": single(1.2, 2, c.ranges, "arange", "int64"),
    "linspace float32": single(1.2, 2, c.ranges, "linspace", "float32"),
    "contiguous copy": single(1, 1.7, c.permutation, (1 << 26,), (0,), "float32"),
    "transpose 8192 x 8192": single(3, 6, c.permutation, (8192, 8192), (1, 0), "float32"),
    "transpose 6001 x 7003": single(3, 6, c.permutation, (6001, 7003), (1, 0), "float32"),
    "permutations": Target(2.5, 5, _permutations(False), 1),
    "permutations against our copy": Target(0.4, 0.8, _permutations(True)),
    "cast float32 to float16": single(1, 1.5, c.cast, "float32", "float16"),
    "cast float16 to float32": single(1, 1.5, c.cast, "float16", "float32"),
    "cast float32 to bfloat16": single(1, 1.5, c.cast, "float32", "bfloat16"),
    "cast bfloat16 to float32": single(1, 1.5, c.cast, "bfloat16", "float32"),
    "cast float64 to float32": single(1, 1.5, c.cast, "float64", "float32"),
    "windows of about 1024": Target(4, 12, _windows(512, 1536), 1),
    "windows of 2^20": Target(4, 12, _windows(1 << 20, (1 << 20) + 999), 1),
    "frame": single(1, 2, c.frames),
    "GPT-2 small": single(3.5, 8, c.gpt2),
    "normal, 4096 elements": single(1, 2, c.random_fill, "normal", "float32", 4096),
    "normal, 16 elements of NumPy's": single(0.15, 1, c.tiny_normal, False),
    "normal, 16 elements of torch's": single(0.15, 1, c.tiny_normal, True),
    "add_to, normal": single(4, 10, computing.add_noise),
    "dropout": single(4, 15, computing.dropout),
    "normal with array parameters": single(4, 10, computing.array_parameters),
    "scaled copies against plain ones": Target(0.8, 1, _SCALED, 0.8),
    "stochastic rounding against our cast": single(0.3, 0.8, computing.stochastic_rounding),
    "changing scalars against fixed ones": Target(0.5, 1, _CHANGING, 0.5),
    "gamma(2.5)": single(4, 12, sampling.distribution, "gamma", 2.5),
    "gamma(0.5)": single(4, 12, sampling.distribution, "gamma", 0.5),
    "beta(2, 5)": single(4, 12, sampling.distribution, "beta", 2, 5),
    "Poisson(10)": single(6, 30, sampling.distribution, "poisson", 10),
    "Poisson(1000)": single(6, 30, sampling.distribution, "poisson", 1000),
    "binomial(100, 0.3)": single(6, 30, sampling.distribution, "binomial", 100, 0.3),
    "Poisson, array of rates": Target(4, 15, _POISSON_RATES, 4),
    "closed-form distributions": Target(6, 15, _CLOSED_FORMS, 3),
    "choice with weights": single(6, 25, sampling.weighted_choice),
    "permutation of 2^24": single(6, 20, sampling.permutation),
    **GENERATOR,
    **TORCH,
    **FIXED_COSTS,
    "pad": Target(1, 1.7, rearranging.PADS, 1),
    "concatenate": Target(1, 1.7, rearranging.CONCATENATIONS, 1),
    "take of rows": Target(1, 1.7, rearranging.TAKES, 1),
    "stack of 512 small arrays": single(0.3, 1, rearranging.join, "stack", 512, (1024,)),
    "overlap_add": single(3, 8, rearranging.overlap_add),
    "centred STFT": single(1.5, 4, rearranging.stft, False),
    "inverse STFT": single(1.5, 4, rearranging.stft, True),
    "survey, all threads": Target(1.3, 2.5, survey.cases(), 0.7),
    "survey, one thread": Target(1.3, 2.5, survey.cases(), 0.7, threads=1),
    "awkward views, one thread": Target(0.7, 1, views.CONTESTS, 0.7, threads=1),
    "copy of 32 x 32": single(0.3, 1, views.small_copy),
    "int8 with scales against torch.compile": Target(1, 1.5, fixed.QUANTISED, 1),
    "fills elsewhere against the main thread's": Target(0.7, 1, elsewhere.CONTESTS, 0.7),
    "our own threads against TBB's": Target(0.95, 1, elsewhere.OWN_THREADS),
    **SPECIALISTS,
    "2 threads against 1": single(1.8, 2, c.thread_scaling),
}
