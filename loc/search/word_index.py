"""Which passages hold a word. One FTS5 table for each thread or shelf, so that no search pays
for, or is skewed by, anyone else's text.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

import apsw
import msgspec
import numpy as np

from library_of_context.core.words import searchable
from library_of_context.search.column import Array

_CACHE_KIB = 16 * 1024
_ADDED_AT_ONCE = 512


class WordIndex:
    def __init__(self) -> None:
        self._db = apsw.Connection("")  # in memory, spilling to a nameless file when it is large
        self._db.execute(
            f"""PRAGMA journal_mode=OFF; PRAGMA cache_size=-{_CACHE_KIB};
            CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0,
                tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Co Mn Mc'")"""
        ).fetchall()

    # One statement does much at a time, as each step of one gives up and retakes the interpreter.

    def add(self, first_row: int, passages: Iterable[str]) -> None:
        texts = map(searchable, passages)
        with self._db:
            while some := list(islice(texts, _ADDED_AT_ONCE)):
                self._db.execute(
                    "INSERT INTO words (rowid, text) SELECT ? + key, value FROM json_each(?)",
                    (first_row, msgspec.json.encode(some).decode()),
                )
                first_row += len(some)

    def postings(self, terms: Sequence[str]) -> tuple[Array, Array]:
        """Each pair of a term's number and a row that holds it, in order, as two arrays.

        A term is always quoted, so nothing in it is read as FTS5 syntax.
        """
        phrases = ['"' + term.replace('"', '""') + '"' for term in terms]
        found = self._db.execute(
            """SELECT group_concat(concat_ws(' ',
                (SELECT group_concat(rowid, ' ') FROM words(value)), -1), ' ' ORDER BY key)
            FROM json_each(?)""",
            (msgspec.json.encode(phrases).decode(),),
        ).get
        rows = np.fromstring(found or "", np.intp, sep=" ")
        ends = rows < 0
        return ends.cumsum()[~ends], rows[~ends]

    @property
    def held_bytes(self) -> int:
        return int(self._db.status(apsw.SQLITE_DBSTATUS_CACHE_USED)[0])
