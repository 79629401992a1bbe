"""The reply to `status`. Its field names are public."""

from library_of_context.actors.services import Services
from library_of_context.actors.session.history import History
from library_of_context.model.plain import Json
from library_of_context.model.values import CONTEXT_MODE
from library_of_context.paging.records import Request

_FAILURES_SHOWN = 100  # an outage fails every event, and the reply must stay small


def status(services: Services, history: History, last: Request | None) -> Json:
    """`last` is the record of the thread's last request."""
    watermarks = history.watermarks()
    failures = services.store.failures(history.key, _FAILURES_SHOWN)
    recent = history.stored.ring.values()
    capacity = services.settings.max_waiting_requests
    return {
        "session_id": history.key.session_id,
        "collection": history.key.collection,
        "context_mode": CONTEXT_MODE,
        "replaces_compaction": True,
        "watermarks": watermarks.to_dict(),
        "failed_events": failures,
        "recent_ring": {
            "events": len(recent),
            "tokens": sum(event.tokens or 0 for event in recent),
        },
        "work_ring": {
            "queued": watermarks.pending_events,
            "capacity": capacity,
            "occupancy": min(1.0, watermarks.pending_events / capacity),
        },
        "worker_alive": services.indexing.mailbox.alive,
        "embedder": services.embeddings.status(),
        "last_error": failures[-1]["error"] if failures else services.embeddings.error,
        "last_prompt_tokens": last.token_count if last else None,
        "last_prompt_at": last.at if last else None,
    }
