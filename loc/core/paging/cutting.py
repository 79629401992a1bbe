"""Where to cut: rarely and deeply, keeping the current request and the newest steps."""

from collections.abc import Sequence

from library_of_context.core.budgets import Budgets
from library_of_context.core.dialects import TEXT
from library_of_context.core.paging.clipping import fit, size
from library_of_context.core.paging.items import groups_back
from library_of_context.core.paging.layout import Clips, Layout
from library_of_context.core.paging.render import Renderer
from library_of_context.core.values import INSTRUCTION_ROLES

# Shares of the room that the system text, tools and protected text leave.
STEP = 0.28  # the most for the newest step of a tool loop
_OLDER_STEP = 0.07
_AFTER_CUT = 0.39  # for the window, the index card and the desk together
_OVERSIZED = 0.7  # for a turn that cannot fit whole; the rest is for recall
_OPENING = 0.2  # user messages ahead of the first reply: an agent's standing instructions
_RULES = 0.1
_RECENT_AFTER_CUT = 0.6  # of `recent_token_budget`, so that the next turns can append
_WORTH_SHOWING = 100  # tokens


class Cutter:
    def __init__(
        self, render: Renderer, budgets: Budgets, room: int, request: int, terms: Sequence[str]
    ) -> None:
        """`request` is the position of the newest user message, or -1."""
        self._render, self._thread, self._budgets = render, render.thread, budgets
        self._room, self._request, self._terms = room, request, terms
        self._plain = self._thread.dialect is TEXT

    def size(self, group: range, clips: Clips) -> int:
        """Protected events are paid for already."""
        paid = self._plain and self._render.is_protected(group.start)
        return 0 if paid else size(self._thread, group, clips)

    def fit(self, group: range, tokens: float) -> Clips:
        if any(map(self._render.is_protected, group)):
            return {}
        return fit(self._thread, group, int(tokens), self._terms)

    def required(self, step_scale: float, request_scale: float) -> Layout:
        """The newest group and the current request, shortened only as far as they must be."""
        length, room = len(self._thread), self._room
        last = next(groups_back(self._thread, self._render.first), range(length, length))
        apart = 0 <= self._request < last.start
        asking = range(self._request, self._request + apart)
        step, asked = self.size(last, {}) if last else 0, self.size(asking, {}) if apart else 0
        step_room: float = step
        if self._request not in last and not self._plain:
            step_room = min(step, STEP * room)
        elif step + asked > room:
            step_room = min(step, max(STEP * room, _OVERSIZED * room - asked))
        asked_room = asked if asked + step_room <= room else _OVERSIZED * room - step_room
        clips = self.fit(last, step_room * step_scale) | self.fit(
            asking, asked_room * request_scale
        )
        keeps_reasoning = not self._thread.dialect.binds_reasoning and step_scale == 1
        keeps_reasoning &= size(self._thread, last, clips, reasoning=True) <= STEP * room
        return Layout(
            length=length,
            cut_at=length,
            start=last.start,
            kept=tuple(asking),
            reasoning_from=last.start if keeps_reasoning else length,
            clips=clips,
        )

    def window(
        self, required: Layout, free: int, turn_room: int, reserved: int
    ) -> tuple[int, Clips]:
        """How far back the window goes, and the clips that it needs. `reserved` is for the card
        and the desk.
        """
        thread, request = self._thread, self._request
        clips, start = dict(required.clips), required.start
        used = self.size(range(start, len(thread)), clips) if start < len(thread) else 0
        asked = sum(self.size(range(p, p + 1), clips) for p in required.kept)
        ceiling = used + free
        if self._plain:
            most = self._budgets.recent - asked
            wanted = int(_RECENT_AFTER_CUT * self._budgets.recent) - asked
            in_turn = (turn_room if self._turn_fits(turn_room) else turn_room // 2) - asked
        else:
            wanted = in_turn = int(_AFTER_CUT * (self._room - asked)) - reserved
            most = int(_AFTER_CUT * (self._room - asked))
        for number, group in enumerate(groups_back(thread, self._render.first)):
            if number == 0 or group.start in required.kept:
                start = group.start
                continue
            limit = max(wanted, in_turn if group.start > request >= 0 else 0)
            limit = min(ceiling, max(limit, most if number <= 2 else 0))
            extra: Clips = {}
            is_step = any(thread.role(position) == "tool" for position in group)
            if is_step and not (self._plain and used + self.size(group, {}) <= limit):
                extra = self.fit(group, max(_OLDER_STEP * self._room, _WORTH_SHOWING))
            elif number == 1 and limit - used >= _WORTH_SHOWING:  # what the user is replying to
                extra = self.fit(group, limit - used)
            used += self.size(group, extra)
            if used > limit:
                break
            clips |= extra
            start = group.start
        start = self._at_a_user_turn(start) if self._plain else start
        return start, {p: clip for p, clip in clips.items() if p >= start or p in required.kept}

    def _turn_fits(self, tokens: int) -> bool:
        for position in range(len(self._thread) - 1, self._request - 1, -1):
            if (
                position < 0
                or (tokens := tokens - self.size(range(position, position + 1), {})) < 0
            ):
                return False
        return True

    def _at_a_user_turn(self, start: int) -> int:
        """Some chat APIs want the user first. The reply just before the request stays anyway."""
        turns = (p for p in range(start, len(self._thread) - 1) if self._thread.role(p) == "user")
        return next(turns, start) if start > 0 else start

    def opening(self, start: int, free: int) -> tuple[int, ...]:
        """Hosts put a project's instructions in the first user messages."""
        room, kept = min(free, int(_OPENING * self._room)), []
        for position in range(self._render.first, start):
            role = self._thread.role(position)
            if role not in ("user", *INSTRUCTION_ROLES):
                break
            item = self._thread[position]
            if role == "user" and position != self._request and 0 < item.tokens <= room:
                kept.append(position)
                room -= item.tokens
        return tuple(kept)

    def rules(self, start: int, free: int) -> tuple[int, ...]:
        """The newest instructions from the middle of a transcript outlive their place in it."""
        room = min(free, self._budgets.protected, int(_RULES * self._room))
        kept: dict[int, int] = {}
        for position in range(start - 1, self._render.first - 1, -1):
            if self._thread.role(position) in INSTRUCTION_ROLES:
                item = self._thread[position]
                if item.event.fingerprint not in kept and item.tokens <= room:
                    kept[item.event.fingerprint] = position
                    room -= item.tokens
        return tuple(sorted(kept.values()))
