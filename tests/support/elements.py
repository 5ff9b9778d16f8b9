"""Comparing the elements of datasets."""

import numpy as np

import warmstore as ws


def plain(element):
    """Equal for elements with the same nesting, kinds, dtypes, shapes and values."""
    if isinstance(element, dict):
        return type(element).__name__, {key: plain(part) for key, part in element.items()}
    if isinstance(element, tuple):
        return type(element).__name__, [plain(part) for part in element]
    if element is None or type(element) is bytes:
        return element
    assert isinstance(element, np.ndarray | np.generic)
    values = element.tolist() if element.dtype.hasobject else element.tobytes()
    return element.dtype.name, element.shape, values


def read_all(client, dataset, **options):
    return [plain(element) for element in client.iterate(dataset, **options)]


def values_of(client, dataset, **options):
    """As lists and Python scalars, for elements of one leaf."""
    return [
        element.to_list() if isinstance(element, ws.RaggedTensor) else np.asarray(element).tolist()
        for element in client.iterate(dataset, **options)
    ]
