"""Create our schema, refuse one that is not ours, and bring an earlier format up to date."""

from pathlib import Path

from library_of_context.model.errors import StorageError
from library_of_context.store.locations import Server
from library_of_context.store.postgres.sql import SCHEMA, Connection, Db, qualified
from library_of_context.store.rules import derived
from library_of_context.store.statements import NoLibraryError, Statements

_STEPS = ("schema.sql", "format_2.sql")  # the nth leads to format n
FORMAT = len(_STEPS)
_MIGRATING = int.from_bytes(b"LoCx")  # the key of an advisory lock


def _format_of(db: Db, server: Server) -> int | None:
    """None without the schema, and 0 if it is empty. One not ours, or too new, is refused."""
    found = db.row(
        """SELECT array(SELECT relname::text FROM pg_class WHERE relnamespace = pg_namespace.oid)
        FROM pg_namespace WHERE nspname = $1""",
        SCHEMA,
    )
    if found is None or not found[0]:
        return 0 if found else None
    if "format" not in found[0]:
        raise StorageError(
            f"The schema {SCHEMA} in {server} belongs to another program and was left alone. "
            "Give another database."
        )
    (version,) = db.row("SELECT coalesce(max(version), 0) FROM @format")
    if version > FORMAT:
        raise StorageError(
            f"{server} has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade library-of-context; the database was left alone."
        )
    return int(version)


def bring_up_to_date(
    connection: Connection, server: Server, sql: Statements[Db], *, read_only: bool
) -> None:
    """Many processes may do this at once. One of them migrates, in one transaction."""
    db = Db(connection)
    if (found := _format_of(db, server)) == FORMAT:
        return
    if read_only and not found:
        raise NoLibraryError(f"There is no library in {server}. Check `--db`.")
    db.run("BEGIN ISOLATION LEVEL READ COMMITTED")
    db.run("SELECT pg_advisory_xact_lock($1)", _MIGRATING)
    if (found := _format_of(db, server)) is None:
        db.run(f"CREATE SCHEMA {SCHEMA}")
    for step in _STEPS[found or 0 :]:
        connection.execute(qualified(Path(__file__).with_name(step).read_text(encoding="utf-8")))
    if found == 1:
        derived.link_everything(sql, db)
    db.run("UPDATE @format SET version = $1", FORMAT)
    db.run("COMMIT")
