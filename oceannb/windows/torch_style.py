"""torch's five window functions, which are periodic by default."""

from typing import Any, Unpack

from ..core.arguments import as_flag
from .functions import make_window
from .namespaces import WindowOptions


def bartlett_window(
    window_length: int, periodic: bool = True, **options: Unpack[WindowOptions]
) -> Any:
    """As `windows.bartlett`."""
    return make_window("bartlett", window_length, not as_flag(periodic, "periodic"), options)


def blackman_window(
    window_length: int, periodic: bool = True, **options: Unpack[WindowOptions]
) -> Any:
    """As `windows.blackman`."""
    return make_window("blackman", window_length, not as_flag(periodic, "periodic"), options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[WindowOptions],
) -> Any:
    """alpha - beta·cos(2πn / N)."""
    return make_window(
        "general_cosine", window_length, not as_flag(periodic, "periodic"), options, (alpha, beta)
    )


def hann_window(window_length: int, periodic: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """As `windows.hann`."""
    return make_window("hann", window_length, not as_flag(periodic, "periodic"), options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[WindowOptions]
) -> Any:
    """As `windows.kaiser`."""
    return make_window("kaiser", window_length, not as_flag(periodic, "periodic"), options, beta)
