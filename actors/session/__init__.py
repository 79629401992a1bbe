"""The session actor, one for each ThreadKey, and the state that it owns."""

from library_of_context.actors.session.actor import Session, SessionCall

__all__ = ["Session", "SessionCall"]
