"""Initializers for rows and columns that the old tensor lacks.

A random value depends on the seed, the tensor's name, the row and the column alone, so every
partitioning of a table draws the same values.
"""

from ._errors import raises_errors
from ._proto.warmstore_tensor_pb2 import Initializer

__all__ = ["Initializer", "constant", "normal", "truncated_normal", "uniform", "zeros"]


def zeros() -> Initializer:
    return constant(0)


@raises_errors
def constant(value: float) -> Initializer:
    return Initializer(constant=value)


@raises_errors
def normal(mean: float = 0, stddev: float = 0.02, seed: int = 0) -> Initializer:
    return Initializer(normal=Initializer.Normal(mean=mean, stddev=stddev), seed=seed)


@raises_errors
def truncated_normal(mean: float = 0, stddev: float = 0.02, seed: int = 0) -> Initializer:
    """Normal draws within two standard deviations of the mean."""
    return Initializer(truncated_normal=Initializer.Normal(mean=mean, stddev=stddev), seed=seed)


@raises_errors
def uniform(minval: float = -0.05, maxval: float = 0.05, seed: int = 0) -> Initializer:
    return Initializer(uniform=Initializer.Uniform(minval=minval, maxval=maxval), seed=seed)
