"""The variables by which a process learns that Surefoot is to be on."""

import os
from typing import Literal

Mode = Literal["strict", "deferred"]

COMPARE_VARIABLE = "_SUREFOOT_COMPARE"  # how `surefoot compare` reaches its program's processes

_MODES: dict[str, Mode | None] = {
    "strict": "strict",
    "deferred": "deferred",
    "1": "strict",
    "0": None,
    "on": "strict",
    "off": None,
    "true": "strict",
    "false": None,
    "yes": "strict",
    "no": None,
}


def mode_from_environment() -> Mode | None:
    value = os.environ.get("SUREFOOT", "").strip() or "0"
    if value.lower() not in _MODES:
        raise ValueError(f"SUREFOOT is {value!r}, but must be one of: {', '.join(_MODES)}")
    return _MODES[value.lower()]
