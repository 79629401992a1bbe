"""Statements on the records that are kept of prompts."""

from library_of_context.core.corpus import CorpusKey
from library_of_context.core.limits import KEPT_REQUESTS
from library_of_context.core.values import ThreadKey
from library_of_context.store import rows, writes
from library_of_context.store.sqlite import slots
from library_of_context.store.sqlite.corpora import ID_OF, NAMED
from library_of_context.store.sqlite.sql import Db, as_json


def add_aliases(db: Db, corpus: int, pairs: writes.Pairs) -> None:
    db.executemany("INSERT OR IGNORE INTO aliases VALUES (?, ?, ?)", [(corpus, *p) for p in pairs])


def erase_system_texts(
    db: Db, corpus: int, last_used_by: int | None = None, kept: tuple[int, ...] = ()
) -> None:
    """All but the `kept` hashes, or those that no request after that one has used."""
    gone = db.execute(
        """DELETE FROM system_texts WHERE corpus = ? AND coalesce(last_request <= ?, true)
        AND hash NOT IN (SELECT value FROM json_each(?)) RETURNING slot""",
        (corpus, last_used_by, as_json(kept)),
    )
    slots.erase(db, [slot for (slot,) in gone])


def record_request(db: Db, write: writes.RecordRequest) -> None:
    found = db.execute(
        f"""UPDATE corpora SET requests = requests + 1, author = ? WHERE {NAMED} AND erasures = ?
        RETURNING id, requests""",
        (write.author, *CorpusKey.of_thread(write.key), write.erasures),
    ).get
    if found is None:
        return
    corpus, number = found
    db.execute("INSERT INTO requests VALUES (?, ?, ?)", (corpus, number, write.record))
    for digest, text in write.system.items():
        place = number, corpus, digest
        db.execute("UPDATE system_texts SET last_request = ? WHERE (corpus, hash) = (?, ?)", place)
        if not db.changes():
            row = corpus, digest, slots.put(db, [text]), number
            db.execute("INSERT INTO system_texts VALUES (?, ?, ?, ?)", row)
    if write.aliases:
        add_aliases(db, corpus, write.aliases)
    if (oldest := number - KEPT_REQUESTS) > 0:
        db.execute("DELETE FROM requests WHERE corpus = ? AND number <= ?", (corpus, oldest))
        erase_system_texts(db, corpus, oldest)


def requests(db: Db, key: ThreadKey) -> list[tuple[int, bytes]]:
    query = f"SELECT number, record FROM requests WHERE corpus = {ID_OF} ORDER BY number"
    return list(db.execute(query, CorpusKey.of_thread(key)))


def system_texts(db: Db, key: ThreadKey) -> dict[int, str]:
    query = f"""SELECT hash, data FROM system_texts JOIN slots ON slots.id = slot
        WHERE corpus = {ID_OF}"""
    found = db.execute(query, CorpusKey.of_thread(key))
    return {digest: rows.content(data) for digest, data in found}
