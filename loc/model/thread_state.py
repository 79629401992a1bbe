"""What a thread stores about itself, beside its events. The field names are a stored format.

Sets of sequences are kept as ranges, since a long thread has few breaks in it.
"""

from collections.abc import Iterable

from msgspec import Struct, field

from library_of_context.model.budgets import Budgets
from library_of_context.model.desks import DeskOptions
from library_of_context.model.projects import EarlierSession, Origin

Ranges = tuple[tuple[int, int], ...]


class ThreadState(Struct, frozen=True, omit_defaults=True):
    budgets: Budgets = Budgets()
    desk: DeskOptions | None = None  # None for the defaults
    # The conversation as it now stands is `path`, then every event after `through`.
    path: Ranges = ()
    through: int = 0
    abandoned: Ranges = ()  # edited or regenerated away: stored, but in no prompt
    hidden: Ranges = ()  # from the user's other threads
    hidden_at: int = 0  # when the user last hid or restored something, in Unix nanoseconds
    private: bool = False  # all of it is hidden from them
    scales: dict[str, float] = field(default_factory=dict)  # by dialect, from reported usage
    compacted: int = 0  # the host of a hook no longer holds the events up to here
    briefed: tuple[int, ...] = ()  # passages that a hook has given it since
    known_origin: Origin | None = field(default=None, name="origin")
    brief: tuple[EarlierSession, ...] = ()  # the project's sessions that its requests tell of

    @property
    def origin(self) -> Origin:
        return self.known_origin or Origin()

    def shares(self, sequence: int) -> bool:
        """Whether the user's other threads may see this event."""
        return not (self.private or within(self.abandoned + self.hidden, sequence))

    def runs(self, count: int) -> Ranges:
        if count == self.through:
            return self.path
        if self.path and self.path[-1][1] == self.through:
            return (*self.path[:-1], (self.path[-1][0], count))
        return (*self.path, (self.through + 1, count))


def ranges(numbers: Iterable[int]) -> Ranges:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] + 1 == number:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return tuple((first, last) for first, last in runs)


def within(runs: Ranges, number: int) -> bool:
    return any(first <= number <= last for first, last in runs)


def spread(runs: Ranges) -> list[int]:
    return [number for first, last in runs for number in range(first, last + 1)]


def shared_start(first: Ranges, second: Ranges) -> int:
    """How many numbers the two have in common before they part."""
    shared = 0
    for (start, end), (other_start, other_end) in zip(first, second, strict=False):
        if start != other_start:
            break
        shared += min(end, other_end) - start + 1
        if end != other_end:
            break
    return shared
