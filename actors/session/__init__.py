"""The session actor, one for each ThreadKey, and the state that it owns."""

from library_of_context.actors.session.actor import Call, Session

__all__ = ["Call", "Session"]
