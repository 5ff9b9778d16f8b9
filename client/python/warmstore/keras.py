"""A Keras initializer that fills a weight from a stored tensor."""

from collections.abc import Sequence
from typing import Any

import keras

from . import _frameworks
from ._client import Client
from ._errors import InvalidArgumentError
from .init import Initializer, normal

__all__ = ["Remapped"]


@keras.saving.register_keras_serializable("warmstore")  # type: ignore[untyped-decorator, misc, unused-ignore]
class Remapped(keras.initializers.Initializer):  # type: ignore[misc]
    """Gives `Client.load_and_remap_matrix`, and of a sharded variable only each shard's rows.

    Missing cells come from `initializer`, by default `ws.init.normal()`. A saved model has its
    weights, and needs no server: there this becomes Keras's usual initializer for embeddings.
    """

    def __init__(
        self,
        client: Client,
        ref: str,
        name: str,
        row_remapping: object,
        col_remapping: object = None,
        initializer: Initializer | None = None,
    ) -> None:
        self._client, self._ref, self._name = client, ref, name
        self._rows = _frameworks.as_ids(row_remapping, "row_remapping")
        self._columns, self._initializer = col_remapping, initializer or normal()

    def __call__(
        self,
        shape: Sequence[int],
        dtype: Any = None,
        partition_shape: Sequence[int] | None = None,
        partition_offset: Sequence[int] | None = None,
    ) -> Any:
        first, count = (partition_offset or [0])[0], (partition_shape or shape)[0]
        matrix = self._client.load_and_remap_matrix(
            self._ref,
            self._name,
            self._rows[first : first + count],
            self._columns,
            initializer=self._initializer,
            allow_repeats=True,
            new_row_offset=first,
        )
        if tuple(shape) != (whole := (len(self._rows), *matrix.shape[1:])):
            raise InvalidArgumentError(f"the weight has shape {shape}, but the remapping {whole}")
        return keras.ops.cast(matrix, dtype or keras.config.floatx())

    def get_config(self) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return keras.initializers.RandomUniform()
