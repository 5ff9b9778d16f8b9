"""One exception for each gRPC status code."""

import functools
from collections.abc import Callable
from typing import ClassVar, ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Error(Exception):
    """The base of every failure. `code` is gRPC's number for it."""

    code: ClassVar[int]


class CancelledError(Error):
    """The call was cancelled."""

    code = 1


class UnknownError(Error):
    """The cause is not known."""

    code = 2


class InvalidArgumentError(Error, ValueError):
    """An argument or an input file is wrong."""

    code = 3


class DeadlineExceededError(Error):
    """The call took longer than its timeout."""

    code = 4


class NotFoundError(Error):
    """A bundle, version, tensor or file does not exist."""

    code = 5


class AlreadyExistsError(Error):
    """The step or the file is taken."""

    code = 6


class PermissionDeniedError(Error):
    """The caller may not do this."""

    code = 7


class ResourceExhaustedError(Error):
    """Memory or disk space has run out, or a limit is reached."""

    code = 8


class FailedPreconditionError(Error):
    """Something must be put right before the call can work."""

    code = 9


class AbortedError(Error):
    """Another party made the call fail. It may be tried again."""

    code = 10


class OutOfRangeError(Error):
    """A position lies past the end."""

    code = 11


class UnimplementedError(Error):
    """warmstore does not do this."""

    code = 12


class InternalError(Error):
    """Something went wrong inside warmstore."""

    code = 13


class UnavailableError(Error):
    """The server cannot be reached."""

    code = 14


class DataLossError(Error):
    """Stored or imported bytes are damaged."""

    code = 15


class UnauthenticatedError(Error):
    """The token is missing or wrong."""

    code = 16


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def error_for(code: int, message: bytes) -> Error:
    return _BY_CODE.get(code, UnknownError)(message.decode(errors="backslashreplace"))


def raises_errors(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Makes an Error of what NumPy and protobuf raise about a caller's arguments."""

    @functools.wraps(function)
    def guarded(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except Error:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"{function.__name__}: {error}") from error
        except MemoryError as error:
            raise ResourceExhaustedError(f"{function.__name__}: out of memory: {error}") from error

    return guarded
