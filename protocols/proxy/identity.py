"""Which thread a proxied request belongs to, and what it is for."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, Literal, NamedTuple

from library_of_context.hosts import HOSTS, Host
from library_of_context.hosts.profile import SESSION_HEADER

_OPENING_CHARS = 1000  # of a question; a warning against tools may come first

# A host asks the model for a summary. A compaction is the provider's own way to make one.
Purpose = Literal["turn", "summary", "compaction", "side call"]


class Identity(NamedTuple):
    session_id: str
    from_host: bool  # so the host's side calls may come under the same id


def _session_of_a_host(headers: Mapping[str, str], body: Mapping[str, Any]) -> object:
    in_headers = (headers.get(name) for host in HOSTS.values() for name in host.session_headers)
    in_body = (host.session_in_body(body) for host in HOSTS.values())
    return next(filter(None, chain(in_headers, in_body)), None)


def identify(headers: Mapping[str, str], body: Mapping[str, Any]) -> Identity | None:
    given = headers.get(SESSION_HEADER)
    if not isinstance(session := given or _session_of_a_host(headers, body), str):
        return None
    agent = next(filter(None, (headers.get(h.subagent_header) for h in HOSTS.values())), None)
    return Identity(f"{session}/{agent}" if agent else session, from_host=not given)


def sender_of(headers: Mapping[str, str]) -> Host | None:
    agent = headers.get("User-Agent", "")
    return next(
        (h for h in HOSTS.values() if h.user_agent and agent.startswith(h.user_agent)), None
    )


def parent_of(headers: Mapping[str, str]) -> str:
    """The session that started a subagent. Empty for any other request."""
    identity, named = identify(headers, {}), (headers.get(h.parent_header) for h in HOSTS.values())
    parent = next(filter(None, named), "") if identity and identity.from_host else ""
    return parent if identity and parent != identity.session_id else ""


def purpose_of(headers: Mapping[str, str], last_words: str, *, has_tools: bool = True) -> Purpose:
    if not has_tools and (sender := sender_of(headers)) and sender.turns_have_tools:
        return "side call"
    label = next(filter(None, (host.request_kind(headers) for host in HOSTS.values())), None)
    if label is None:
        questions = (question for host in HOSTS.values() for question in host.summary_questions)
        asks = any(question in last_words[:_OPENING_CHARS] for question in questions)
        return "summary" if asks else "turn"
    if label == "compaction":
        return "summary"
    return "side call" if label == "auxiliary" else "turn"
