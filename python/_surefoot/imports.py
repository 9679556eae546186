"""Acts on a module as soon as the program has imported it, and imports nothing itself."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


class AfterImport:
    """In `sys.meta_path`, calls a function once a module has been executed, and then leaves."""

    def __init__(self, name: str, function: Callable[[ModuleType], None]) -> None:
        self._name, self._function, self._is_finding = name, function, False

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        if name != self._name or self._is_finding:
            return None
        from importlib.util import find_spec

        self._is_finding = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._is_finding = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        # A spec may be only looked at, as by a library that asks whether the module is installed.
        def execute_and_call(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._function(module)

        spec.loader.exec_module = execute_and_call
        return spec
