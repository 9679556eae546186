"""Keeps a fault's attributes when torch raises it again in another thread or process.

DataParallel and a DataLoader's workers pass on only an error's type and text.
"""

import sys
from typing import Any

from _surefoot import Error

from .mechanism import Steps

_ATTRIBUTES = Error.__annotations__


def wrap(wrapper: Any, exc_info: Any = None, *_: Any, **__: Any) -> Steps:
    if issubclass(type(error := (exc_info or sys.exc_info())[1]), Error):
        wrapper._surefoot = {name: vars(error)[name] for name in _ATTRIBUTES & vars(error).keys()}
    yield None


def reraise(wrapper: Any) -> Steps:
    if attributes := vars(wrapper).get("_surefoot"):
        vars((yield None).error).update(attributes)
