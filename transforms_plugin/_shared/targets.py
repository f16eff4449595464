"""What stands in a patched place: it decides, and then it computes.

An adapter is two functions:

    plan(*arguments)    looks at shapes, strides, dtypes and numbers, and reads no pixel. It returns a plan of its own
                        type, or a Decline.
    run(plan, variant)  computes the result. It may still return a Decline, for what only the data shows.

`Target.attempt` stands between them. It alone self-checks, counts and falls back.
"""

import enum
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _state
from . import self_check
from .counters import record
from .places import Attempt, Place
from .plans import Answer, Decline

MISMATCH = "its results differ from ours"

_UNCHECKED: Any = object()
_warned: set[str] = set()


@dataclass(frozen=True)
class Library:
    """Whose function is replaced, and what must hold before it can be."""

    name: str
    needs_vectors: bool = False  # since the portable kernels would be slower than the library
    find_problem: Callable[[], str | None] = lambda: None  # asked before patching; it gives its own warning


TORCHVISION = Library("torchvision")


class Counts(enum.Enum):
    """Which of a target's calls stats() counts, so that a call which passes several targets is counted once."""

    EVERY_CALL = enum.auto()  # the target is the op itself
    DECLINES = enum.auto()  # the same, but its adapter counts the calls that it takes
    FAST_CALLS = enum.auto()  # a short cut: what it declines goes on to the op's own target
    NOTHING = enum.auto()  # an early step of an op, or only a saving of time


@dataclass(eq=False)
class Target:
    """One op at one place: its adapter, and what is known about that in this process."""

    op: str  # its name in stats(), skip and `visionops info`
    place: Place
    plan: Callable[..., Any]
    run: Callable[[Any, Any], Any]
    # Makes the arguments of each call of the self-check. None if there is no arithmetic of the library's to match.
    checks: Callable[[], Iterable[tuple[Any, ...]]] | None
    variants: Sequence[Any] = (None,)  # of the arithmetic, in the order in which the self-check tries them
    library: Library = TORCHVISION
    has_own_arithmetic: bool = False  # with exact=False, `run` then gets None for a variant, and nothing is checked
    # Makes the library's call when a planned one is declined, usually to keep from it what it gets wrong. It takes the
    # plan and the call's arguments, and returns what `attempt` does.
    fallback: Callable[..., object] | None = None
    # Where several targets share a place, a call goes to the first for whose arguments this is true.
    # One of them has none, and gets the other calls.
    when: Callable[..., bool] | None = None
    counts: Counts = Counts.EVERY_CALL
    # Calls the adapter or the original with a check's arguments, and returns what must be the same for both.
    observe: Callable[..., object] = operator.call

    def __post_init__(self) -> None:
        self.is_skipped = self.has_given_up = False
        self._variant: Any = _UNCHECKED
        self._undecided: tuple[object, Decline] | None = None  # the settings of a check that learnt nothing, and why

    @property
    def is_the_op(self) -> bool:
        """Tell whether this does an op, as against only making another target's op quicker still."""
        return self.counts in (Counts.EVERY_CALL, Counts.DECLINES)

    def attempt(self, *arguments: object) -> object:
        """Return the call's result, or NotImplemented if the original must give it."""
        if not _state.enabled or _state.thread.is_checking or self.is_skipped:
            return NotImplemented
        plan = self.plan(*arguments)
        if type(plan) is Decline:
            self._count_decline(plan)
            return NotImplemented
        if type(plan) is Answer:
            self._count_fast()
            return plan.result

        variant = self.variant() if self._variant is _UNCHECKED or self.has_own_arithmetic else self._variant
        result = variant if type(variant) is Decline else self.run(plan, variant)
        if type(result) is Decline:
            self._count_decline(result)
            return NotImplemented if self.fallback is None else self.fallback(plan, *arguments)
        self._count_fast()
        return result

    def _count_fast(self) -> None:
        if self.counts is Counts.EVERY_CALL or self.counts is Counts.FAST_CALLS:
            record(self.op)

    def _count_decline(self, decline: Decline) -> None:
        if decline.is_counted and self.is_the_op:
            record(self.op, decline.reason)

    def variant(self) -> Any:
        """Return the variant that gives the original's bits, or a Decline. The first call runs the self-check."""
        if self.is_skipped:
            return Decline("skipped")
        if self.checks is None or (self.has_own_arithmetic and not _state.exact):
            return None
        if self._variant is not _UNCHECKED:
            return self._variant
        if self_check.is_mocked(self.place.module):
            return Decline("mocked")
        settings = self_check.settings()
        if self._undecided is not None and self._undecided[0] == settings:
            return self._undecided[1]

        verdict = self_check.compare(self)
        if isinstance(verdict, self_check.Match):
            self._variant = verdict.variant
        elif isinstance(verdict, self_check.Mismatch):
            self.give_up(MISMATCH, verdict.details)
        else:  # nothing was learnt, so the check runs again once a setting has changed
            self._undecided = settings, verdict
            return verdict
        return self._variant

    def give_up(self, problem: str, details: str | None = None) -> None:
        """Leave the op to its library from now on. With details, warn, once for each op."""
        self._variant, self.has_given_up = Decline(problem), True
        if details is not None and self.op not in _warned:
            _warned.add(self.op)
            message = f"transforms_plugin leaves {self.op} to {self.library.name}: {problem} ({details})"
            warnings.warn(message, RuntimeWarning, 2)

    def forget(self) -> None:
        """Make the next call run the self-check again."""
        self._variant, self.has_given_up = _UNCHECKED, False
        self._undecided = None


def choosing_among(targets: Sequence[Target]) -> Attempt:
    """Return what gives each call at a place to one of its targets."""
    (usual,) = [target for target in targets if target.when is None]
    special = [(target.when, target) for target in targets if target.when is not None]

    def attempt(*arguments: object) -> object:
        for is_chosen, target in special:
            if is_chosen(*arguments):
                return target.attempt(*arguments)
        return usual.attempt(*arguments)

    return attempt if special else usual.attempt
