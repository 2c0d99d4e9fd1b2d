"""Wrappers that turn the functions of `calls` into client methods with their own signatures."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_args

from gaitway.sdk.connection import translate_input_errors
from gaitway.sdk.errors import InvalidRequestError


def build_checked_call[Result, **P](
    build_call: Callable[P, Result], /, *args: P.args, **kwargs: P.kwargs
) -> Result:
    """Run `build_call`, naming any non-string argument, which protobuf's TypeError does not."""
    with translate_input_errors():
        try:
            return build_call(*args, **kwargs)
        except TypeError:
            signature = inspect.signature(build_call)
            for name, value in signature.bind_partial(*args, **kwargs).arguments.items():
                _check_string_argument(name, value, signature.parameters[name].annotation)
            raise


def _check_string_argument(name: str, value: object, annotation: object) -> None:
    strings: list[object] = []
    if annotation in (str, str | None) and value is not None:
        strings = [value]
    elif isinstance(value, Mapping):
        strings = [*value, *value.values()]
    for string in strings:
        if not isinstance(string, str):
            raise InvalidRequestError(
                f"`{name}` must be a string, not {type(string).__name__}. Convert it with str()."
            ) from None


def copy_signature[Method: Callable[..., Any]](
    build_call: Callable[..., Any], method: Method, iterator_type: Any = None
) -> Method:
    """Copy the name, docstring and signature of `build_call` to `method`."""
    signature = inspect.signature(build_call)
    (result_type,) = get_args(signature.return_annotation)
    if iterator_type:
        (item_type,) = get_args(result_type)
        result_type = iterator_type[item_type]
    self_parameter = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__name__ = method.__qualname__ = build_call.__name__
    method.__doc__ = build_call.__doc__
    method.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[self_parameter, *signature.parameters.values()], return_annotation=result_type
    )
    return method
