"""The conversations of a ChatGPT export. Each is a tree, with one branch on show."""

from collections.abc import Iterator

from library_of_context.integrations.importers.chatgpt_markup import as_shown
from library_of_context.integrations.importers.found import Found, Ignored, Records, Said, Skipped
from library_of_context.integrations.importers.rewinds import branch_to
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.plain import Json
from library_of_context.ops import Entry


def recognises(record: Json) -> bool:
    return "mapping" in record


def _text(content: Json) -> str:
    """A part that is an object is an upload, or speech with its transcript."""
    parts = content.get("parts")
    pieces = parts if isinstance(parts, list) else [content.get("text") or content.get("result")]
    texts = (piece.get("text") if isinstance(piece, dict) else piece for piece in pieces)
    return "\n".join(text for text in texts if isinstance(text, str))


def _on_show(nodes: dict[str, Json], last: object) -> dict[str, None]:
    name = last if isinstance(last, str) and last in nodes else next(reversed(nodes), "")
    return branch_to(name, {each: str(node.get("parent")) for each, node in nodes.items()})


def _conversation(place: str, session_id: str, record: Json) -> Iterator[Found]:
    nodes = {name: node for name, node in record["mapping"].items() if isinstance(node, dict)}
    shown = _on_show(nodes, record.get("current_node"))
    when = iso_time(record.get("create_time"))
    for name in shown | nodes:
        match message := nodes[name].get("message"):
            case None:
                pass
            case {"author": {"role": "system"}} | {
                "metadata": {"is_visually_hidden_from_conversation": True}
            }:
                yield Ignored(place)
            case {"author": {"role": role}, "content": dict(content)}:
                when = iso_time(message.get("create_time")) or when
                text = _text(content)
                entry = Entry(
                    message={"role": role, "content": text if role == "user" else as_shown(text)},
                    event_id=name,
                    occurred_at=when,
                    abandoned=name not in shown,
                )
                yield Said(place, session_id, entry)
            case _:
                yield Skipped(place, "a message has no author or no content")


def read(records: Records) -> Iterator[Found]:
    for place, record in records:
        match record:
            case {"mapping": dict(), "conversation_id": str(name)} | {
                "mapping": dict(),
                "id": str(name),
            } if isinstance(record, dict):
                yield from _conversation(place, name, record)
            case _:
                yield Skipped(place, "a conversation needs `mapping` and `id`")
