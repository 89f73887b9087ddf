"""Contests with libraries that do one of our jobs and little else, on one thread each.

They come with the `rivals` extra.
"""

import os
from functools import partial
from typing import Any

import numpy as np

from .method import SMALL, Contest, feature, need, scaled

_RANDOMPACK_METHODS = {"normal": "normal", "uniform": "unif", "gamma": "gamma"}


def against_randompack(kind: str, dtype: str, **parameters: float) -> Contest:
    """Its vectorised engines are its fastest."""
    randompack, array = need("randompack"), np.ones(scaled(1 << 22), dtype)
    peers = {
        f"randompack {engine}": partial(
            getattr(randompack.Rng(engine), _RANDOMPACK_METHODS[kind]), **parameters, out=array
        )
        for engine in randompack.engines()
        if "simd" in engine
    }
    filler = feature(f"Filler.{kind}")(*parameters.values(), seed=1)
    return Contest(partial(filler.fill, array), peers)


def _opencv() -> Any:
    cv2 = need("cv2")
    cv2.setNumThreads(1)
    return cv2


def transposes(batch: int, rows: int, columns: int) -> Contest:
    cv2, shape = _opencv(), (2, 8, 8) if SMALL else (batch, rows, columns)
    src = np.random.default_rng(1).random(shape, np.float32)
    dst = np.ones_like(src.mT, order="C")
    peers = {"OpenCV": lambda: [cv2.transpose(*pair) for pair in zip(src, dst, strict=True)]}
    return Contest(partial(feature("copy"), dst, src.mT), peers)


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
    source = image.transpose(2, 0, 1)
    return Contest(partial(feature("copy"), out, source, scale=scale, shift=shift), peers)
