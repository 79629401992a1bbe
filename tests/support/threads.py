"""Shorthand for tests on threads."""

from tests.support.rules import text_of

SMALL = {"token_budget": 1200, "recent_token_budget": 300, "protected_token_budget": 200}


def small(library, name="thread", **options):
    return library.open_context_governor(name, **(SMALL | options))


def chatter(thread, count=40):
    """Enough turns on another subject to page earlier ones out."""
    for number in range(count):
        line = f"Parcel {number} left the north depot on the usual van, with nothing to report."
        thread.record(("user", "assistant")[number % 2], line)


def shown(prompt):
    return text_of([prompt.system, prompt.messages])


def ids(hits):
    return [hit.record.id for hit in hits]
