"""Calls made of protobuf messages."""

from collections.abc import Sequence
from typing import TypeVar

from google.protobuf.message import Message

from . import _native
from ._proto import warmstore_bundle_pb2 as bundle_pb2
from ._proto.warmstore_tensor_pb2 import KIND_ARRAY, TensorKind

# How much of a long repeated field goes in one message.
MESSAGE_BYTES = 1 << 20

_Response = TypeVar("_Response", bound=Message)


def request_of(message: Message) -> _native.Request:
    request = _native.Request()
    request.add_message(message.SerializeToString())
    return request


def call(
    connection: _native.Connection,
    method: str,
    request: _native.Request | Message,
    response: type[_Response],
    reply: _native.Reply | None = None,
) -> _Response:
    if isinstance(request, Message):
        request = request_of(request)
    return response.FromString(connection.call(method, request, reply or _native.Reply()))


def show(
    connection: _native.Connection,
    ref: str,
    names: Sequence[str] = (),
    kind: TensorKind = KIND_ARRAY,
    version_only: bool = False,
) -> bundle_pb2.ShowResponse:
    request = bundle_pb2.ShowRequest(ref=ref, names=names, kind=kind, version_only=version_only)
    return call(connection, "BundleService/Show", request, bundle_pb2.ShowResponse)


def ref_of(version: bundle_pb2.VersionInfo) -> str:
    return f"{version.name}@{version.step}"
