"""The layouts in which compiled methods find their arguments, once those are bound to parameters.

Every field is a Python object. Apart from `ElementwiseArguments`, they follow NumPy's signatures.
"""

from typing import Annotated, Any

from ..backends.cpu.structs import Inline, Objects
from .samplers import MOST_PARAMETERS

MOST_ARGUMENTS = 8


class ElementwiseArguments:
    """The arguments of any method that draws a value for each element."""

    parameters: Annotated[Objects, Inline(MOST_PARAMETERS)]  # of the distribution
    size: Any
    dtype: Any
    out: Any
    endpoint: Any
    method: Any  # NumPy's choice of algorithm, which is ignored


class ChoiceArguments:
    a: Any
    size: Any
    replace: Any
    p: Any
    axis: Any


class ShuffleArguments:
    """The arguments of `permutation`, `shuffle` and `permuted`."""

    x: Any
    axis: Any
    out: Any


class DirichletArguments:
    alpha: Any
    size: Any


class MultinomialArguments:
    n: Any
    pvals: Any
    size: Any


class HypergeometricArguments:
    colors: Any
    nsample: Any
    size: Any
    method: Any
