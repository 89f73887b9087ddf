"""Contests with libraries that do one of our jobs and little else, on one thread each.

They come with the `rivals` extra.
"""

import os
from functools import partial
from typing import Any

import numpy as np

from .contests import new_fill
from .method import SMALL, Contest, cropped, feature, need, scaled, varied

_RANDOMPACK_METHODS = {"normal": "normal", "uniform": "unif", "gamma": "gamma"}


def against_randompack(kind: str, dtype: str, **parameters: float) -> Contest:
    """Compare a fill with randompack's vectorised engines, which are its fastest."""
    randompack, array = need("randompack"), np.ones(scaled(1 << 22), dtype)
    engines = {x: randompack.Rng(x) for x in randompack.engines() if "simd" in x}

    def contest(turn: int) -> Contest:
        [out], given = cropped(turn, array), {k: x + turn / 999 for k, x in parameters.items()}
        method = _RANDOMPACK_METHODS[kind]
        peers = {
            f"randompack {name}": partial(getattr(engine, method), **given, out=out)
            for name, engine in engines.items()
        }
        return Contest(new_fill(kind, out, *given.values()), peers)

    return varied(contest)


_MKL_ENGINES = "SFMT19937", "MT19937", "MCG31", "MCG59", "R250", "ARS5", "PHILOX4X32X10"
_MKL_WAYS = {"normal": ("ICDF", "BoxMuller2"), "poisson": ("POISNORM", "PTPE")}


def against_mkl(method: str, *parameters: float) -> Contest:
    """Compare a method with mkl_random's, on each of its engines and with each algorithm."""
    states = {x: need("mkl_random").MKLRandomState(1, brng=x) for x in _MKL_ENGINES}
    ours = getattr(feature("random.default_rng")(1), {"randint": "integers"}.get(method, method))
    ways = [{"method": way} for way in _MKL_WAYS.get(method, ())] or [{}]

    def contest(turn: int) -> Contest:
        given = [x * (1 + turn / 9999) if isinstance(x, float) else x for x in parameters]
        size = scaled(1 << 18) - turn
        peers = {
            " ".join(["mkl_random", name, *way.values()]): partial(
                getattr(state, method), *given, size=size, **way
            )
            for name, state in states.items()
            for way in ways
        }
        return Contest(partial(ours, *given, size=size), peers)

    return varied(contest)


MKL = {
    f"{method}{given}".replace(",)", ")"): partial(against_mkl, method, *given)
    for method, *rest in [
        ("uniform", 0.0, 1.0), ("normal", 0.0, 1.0), ("exponential", 1.0), ("lognormal", 0.0, 1.0),
        ("gamma", 2.5), ("beta", 2.0, 5.0), ("randint", 0, 1000), ("geometric", 0.3),
        ("binomial", 100, 0.3), ("poisson", 10.0), ("poisson", 1000.0),
    ]
    for given in [tuple(rest)]
}  # fmt: skip


def against_parallel_numpy(method: str, dtype: str) -> Contest:
    """Compare a method with parallel-numpy-rng's. That exists to use threads, so both get all."""
    theirs, array = need("parallel_numpy_rng").default_rng(1), np.ones(scaled(1 << 24), dtype)
    ours = feature("random.default_rng")(1)

    def contest(turn: int) -> Contest:
        out = array[: len(array) - 2 * turn]
        rival = partial(getattr(theirs, method), len(out), out=out, dtype=out.dtype.type)
        return Contest(partial(getattr(ours, method), out=out), {"parallel-numpy-rng": rival})

    return varied(contest)


PARALLEL_NUMPY = {
    f"{method} {dtype}": partial(against_parallel_numpy, method, dtype)
    for method in ("random", "standard_normal")
    for dtype in ("float32", "float64")
}


def against_opencvs_randn() -> Contest:
    cv2, array = _opencv(), np.ones((scaled(1 << 22) // 1024, 1024), "float32")

    def contest(turn: int) -> Contest:
        [out], std = cropped(turn, array), 1 + turn / 99
        return Contest(new_fill("normal", out, 0, std), {"OpenCV": partial(cv2.randn, out, 0, std)})

    return varied(contest)


def _opencv() -> Any:
    cv2 = need("cv2")
    cv2.setNumThreads(1)
    return cv2


def transposes(batch: int, rows: int, columns: int) -> Contest:
    cv2, shape = _opencv(), (2, 8, 8) if SMALL else (batch, rows, columns)
    src = np.random.default_rng(1).random(shape, np.float32)
    room = np.ones(src.size, np.float32)

    def contest(turn: int) -> Contest:
        part = cropped(turn, src)[0]
        dst = room[: part.size].reshape(part.mT.shape)
        peers = {"OpenCV": lambda: [cv2.transpose(*pair) for pair in zip(part, dst, strict=True)]}
        return Contest(partial(feature("copy"), dst, part.mT), peers)

    return varied(contest)


def normalised_image() -> Contest:
    feature("Filler.add_to")
    os.environ["PJRT_NPROC"] = "1"  # JAX reads its number of threads when it starts
    cv2, jax, (height, width) = _opencv(), need("jax"), (8, 8) if SMALL else (2160, 3840)
    image = np.random.default_rng(1).integers(0, 256, (height, width, 3), np.uint8)
    mean, std = np.float32([[124, 116, 104], [58, 57, 57]])
    scale, shift = (1 / std)[:, None, None], (-mean / std)[:, None, None]
    out = np.ones((3, height, width), np.float32)

    def normalise(donated: Any, pixels: Any) -> Any:
        return pixels.transpose(2, 0, 1) * scale + shift

    compiled = jax.jit(normalise, donate_argnums=0, keep_unused=True)
    pixels, results = jax.numpy.array(image), [jax.numpy.array(out)]
    blob = cv2.dnn.Image2BlobParams((1 / std).tolist(), (width, height), mean.tolist())
    peers = {
        "JAX": lambda: results.append(compiled(results.pop(), pixels).block_until_ready()),
        "OpenCV": partial(cv2.dnn.blobFromImageWithParams, image, out[None], blob),
    }
    # The shape stays, since JAX would compile again for another.
    copy = partial(feature("copy"), out, image.transpose(2, 0, 1), scale=scale)
    return varied(lambda turn: Contest(partial(copy, shift=shift + turn), peers))
