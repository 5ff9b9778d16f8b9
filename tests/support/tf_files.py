"""Checkpoints as TensorFlow itself writes and reads them."""

import numpy as np
import tensorflow as tf

from .arrays import grid


def write_checkpoint(prefix, tensors, cuts=None):
    """`cuts` gives, for some names, the places at which to cut each axis."""
    names, specs, parts = [], [], []
    for name, array in tensors.items():
        cells = grid(array.shape, cuts[name]) if name in (cuts or {}) else [None]
        for cell in cells:
            names.append(name)
            parts.append(array if cell is None else array[cell])
            extents = ":".join(f"{s.start},{s.stop - s.start}" for s in cell or ())
            specs.append((cell and f"{' '.join(map(str, array.shape))} {extents}") or "")
    tf.raw_ops.SaveV2(prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=parts)
    return prefix


def read_checkpoint(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    return {
        name: np.asarray(reader.get_tensor(name), object if dtype == tf.string else None)
        for name, dtype in reader.get_variable_to_dtype_map().items()
    }
