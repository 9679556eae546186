"""The one way in which Surefoot changes a function of torch's.

A hook's *body* is a generator that is given the call's arguments. Stock's function runs at its
`yield`, with other arguments if it yields them as `(args, kwargs)`. What stock returned or raised
comes back as an `Outcome`. The body may then change the result, or try again after an error by
yielding arguments once more. So whatever a body raises is its own doing: a fault that it has found,
or a failure, upon which the call goes on without it.
"""

import enum
import inspect
import sys
import warnings
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import reduce, wraps
from types import ClassMethodDescriptorType, TracebackType
from typing import Any, cast

from torch.compiler import is_dynamo_compiling

from _surefoot import Error
from _surefoot.imports import AfterImport

from .._library import PACKAGE_FOLDER
from .._torch_internals import TORCH_VERSION, never_compile, set_frame_compiler

Function = Callable[..., Any]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(slots=True)
class Outcome:
    result: Any = None
    error: BaseException | None = None


Steps = Generator[Arguments | None, Outcome, None]


def _without_ours(traceback: TracebackType | None) -> TracebackType | None:
    """An error passes through a hook as if it were not there. Python 3.10 shows it all the same."""
    while traceback and traceback.tb_frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        traceback = traceback.tb_next
    return traceback


class When(enum.Enum):
    """Only the first kind comes out again. The others serve what can outlive its guard."""

    ENABLED = "From `enable` to `disable`"
    ON = "Once Surefoot has been on"
    STRICT = "Once strict mode has been on"
    PENDING = "Once a check has been deferred or captured"


@dataclass(eq=False)
class Hook:
    """It waits for the program to import its module."""

    module: str
    name: str  # in the module, such as "Class.method"
    body: Function
    purpose: str
    when: When
    since: tuple[int, int] = (0, 0)  # versions of torch
    before: tuple[int, int] = (sys.maxsize, 0)
    raises: type[Exception] = Error  # what is no failure of the body's

    failure: Exception | None = field(default=None, init=False)
    _is_wanted: bool = field(default=False, init=False)
    _is_awaited: bool = field(default=False, init=False)
    _ours: Any = field(default=None, init=False)  # a wrapper that is not this one does nothing

    @property
    def target(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def applies(self) -> bool:
        return self.since <= TORCH_VERSION < self.before

    def install(self) -> None:
        self._is_wanted = True
        if self.module in sys.modules:
            self._put_in_if_wanted()
        elif not self._is_awaited:
            self._is_awaited = True
            sys.meta_path.insert(0, AfterImport(self.module, self._put_in_if_wanted))

    def uninstall(self) -> None:
        """If another library has wrapped ours since, ours stays there, and does nothing."""
        ours, self._ours, self._is_wanted = self._ours, None, False
        if ours is not None and self._current() is ours:
            self._replace(ours.__wrapped__)

    def problem(self) -> str | None:
        """Why it does not work, once it has been installed and its module imported."""
        if self.failure is not None:
            return repr(self.failure)
        found = inspect.unwrap(self._current(), stop=lambda each: each is self._ours)
        return None if found is self._ours else f"it has been replaced by {found!r}"

    def step_aside(self, error: Exception) -> None:
        has_warned, self.failure = self.failure is not None, RuntimeError(repr(error))
        if not has_warned:
            warnings.warn(
                f"Surefoot's hook on {self.target} has failed, and torch goes on without it. Its "
                f"job: {self.purpose}. The cause: {error!r}",
                RuntimeWarning,
                stacklevel=2,
            )

    def _put_in_if_wanted(self, *_: object) -> None:
        try:
            if self._is_wanted:
                self._put_in()
        except Exception as error:  # the targets are private, and this torch has moved one
            self.step_aside(error)

    def _put_in(self) -> None:
        """Around whatever is there, which may be another library's wrapper."""
        if (stock := self._current()) is not self._ours:
            self._ours = self._wrap(stock)
            self._replace(self._ours)

    def _place(self) -> tuple[Any, str]:
        *path, name = self.name.split(".")
        return reduce(getattr, path, sys.modules[self.module]), name

    def _as_stored(self) -> Any:
        owner, name = self._place()
        return (inspect.getattr_static if isinstance(owner, type) else getattr)(owner, name)

    def _current(self) -> Any:
        """A class method is given unbound, so that it takes whichever class it is called on."""
        found = self._as_stored()
        return found.__func__ if isinstance(found, staticmethod | classmethod) else found

    def _replace(self, function: Function) -> None:
        found, stored = self._as_stored(), cast(Any, function)
        if isinstance(found, classmethod | ClassMethodDescriptorType):
            stored = classmethod(function)
        elif isinstance(found, staticmethod):
            stored = staticmethod(function)
        setattr(*self._place(), stored)

    def _advance(self, steps: Steps, outcome: Outcome | None) -> Arguments | None:
        try:
            return steps.send(outcome)  # type: ignore[arg-type]
        except StopIteration:
            return None
        except (self.raises, Warning):  # the user's filter has made an error of a warning
            raise
        except Exception as error:
            self.step_aside(error)
            return None

    def _wrap(self, stock: Function) -> Function:
        # Dynamo sees straight through this to stock's function. If that breaks the graph, this runs
        # as it is written, and Dynamo is kept from compiling the body.
        @wraps(stock)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if is_dynamo_compiling() or self._ours is not wrapper:
                return stock(*args, **kwargs)
            compiler, outcome = set_frame_compiler(None), Outcome()
            try:
                steps = self._start(args, kwargs)
                arguments = self._advance(steps, None) or (args, kwargs)
                while True:
                    set_frame_compiler(compiler)
                    try:
                        outcome.result = stock(*arguments[0], **arguments[1])
                    except BaseException as error:
                        set_frame_compiler(None)
                        outcome.error = error
                        if not (again := self._advance(steps, outcome)):
                            raise
                        arguments, outcome.error = again, None
                    else:
                        set_frame_compiler(None)
                        self._advance(steps, outcome)
                        return outcome.result
            except BaseException as error:
                set_frame_compiler(None)
                BaseException.with_traceback(error, _without_ours(error.__traceback__))
                raise
            finally:
                outcome.error = None  # or it and this frame keep each other alive
                set_frame_compiler(compiler)

        if "." not in self.name:  # for pickle, as two modules may hold one function
            wrapper.__module__, wrapper.__qualname__ = self.module, self.name
        never_compile(wrapper)
        return wrapper

    def _start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps:
        """A generator itself, so that arguments which the body cannot take are one more failure."""
        yield from self.body(*args, **kwargs)


class OfferedHook(Hook):
    """Where the library has a hook of its own. The body is a function, which registers ours."""

    def problem(self) -> str | None:
        return None if self.failure is None else repr(self.failure)

    def _put_in(self) -> None:
        if self._ours is None:
            self._ours = self.body
            self.body(self._current())
