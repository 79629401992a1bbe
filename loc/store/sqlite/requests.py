"""Statements on the records that are kept of prompts, and of what they cost."""

from collections.abc import Sequence

from library_of_context.billing.charges import Charge, Totals, columns_of, decode_charge
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.limits import KEPT_REQUESTS
from library_of_context.model.values import ThreadKey
from library_of_context.store import rows, writes
from library_of_context.store.sqlite import slots
from library_of_context.store.sqlite.corpora import ID_OF, NAMED
from library_of_context.store.sqlite.sql import LISTED, Db, as_json


def add_aliases(db: Db, key: ThreadKey, pairs: writes.Pairs) -> None:
    values = [(*CorpusKey.of_thread(key), *pair) for pair in pairs]
    db.executemany(f"INSERT OR IGNORE INTO aliases VALUES ({ID_OF}, ?, ?)", values)


def _erase_system_texts(db: Db, key: ThreadKey, where: str, value: object) -> None:
    query = f"DELETE FROM system_texts WHERE corpus = {ID_OF} AND {where} RETURNING slot"
    slots.erase(db, [slot for (slot,) in db.execute(query, (*CorpusKey.of_thread(key), value))])


def keep_system_texts(db: Db, key: ThreadKey, hashes: Sequence[int]) -> None:
    _erase_system_texts(db, key, f"hash NOT {LISTED}", as_json(hashes))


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
        add_aliases(db, write.key, write.aliases)
    if (oldest := number - KEPT_REQUESTS) > 0:
        db.execute("DELETE FROM requests WHERE corpus = ? AND number <= ?", (corpus, oldest))
        _erase_system_texts(db, write.key, "last_request <= ?", oldest)


def requests(db: Db, key: ThreadKey) -> list[tuple[int, bytes]]:
    query = f"SELECT number, record FROM requests WHERE corpus = {ID_OF} ORDER BY number"
    return list(db.execute(query, CorpusKey.of_thread(key)))


def system_texts(db: Db, key: ThreadKey) -> dict[int, str]:
    query = f"""SELECT hash, data FROM system_texts JOIN slots ON slots.id = slot
        WHERE corpus = {ID_OF}"""
    found = db.execute(query, CorpusKey.of_thread(key))
    return {digest: rows.content(data) for digest, data in found}


def record_charge(db: Db, write: writes.RecordCharge) -> None:
    db.execute(
        f"""INSERT INTO charges
        SELECT id, (SELECT coalesce(max(number), 0) + 1 FROM charges WHERE corpus = corpora.id),
            requests, ?, ?, ?, ?, ?
        FROM corpora WHERE {NAMED} AND updated_at IS NOT NULL""",
        (*columns_of(write.charge), *CorpusKey.of_thread(write.key)),
    )


def charges(db: Db, key: ThreadKey) -> list[tuple[int, Charge]]:
    query = f"SELECT request, record FROM charges WHERE corpus = {ID_OF} ORDER BY number"
    return [(n, decode_charge(record)) for n, record in db.execute(query, CorpusKey.of_thread(key))]


def charges_since_last_turn(db: Db, key: ThreadKey) -> list[Charge]:
    found = db.execute(
        f"""SELECT record FROM charges WHERE corpus = {ID_OF} AND number >= (
            SELECT number FROM charges WHERE corpus = {ID_OF} AND is_turn
            ORDER BY number DESC LIMIT 1
        ) ORDER BY number""",
        2 * tuple(CorpusKey.of_thread(key)),
    )
    return [decode_charge(record) for (record,) in found]


def totals(db: Db, collection: str) -> dict[str, Totals]:
    found = db.execute(
        """SELECT name, count(*), count(*) - count(paid), total(paid), total(unmanaged),
            total(coalesce(shadow, paid)), count(shadow)
        FROM corpora JOIN charges ON corpus = id WHERE collection = ? GROUP BY id""",
        (collection,),
    )
    return {name: Totals(*sums) for name, *sums in found}
