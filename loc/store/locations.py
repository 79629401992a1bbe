"""Where a database is: the path of a SQLite file, or the URL of a PostgreSQL server.

A URL may hold a password. It is taken apart once, here, and only `Server.url` ever has it.
"""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import unquote

from library_of_context.model.errors import InputError

_DIGEST_CHARS = 16  # in a side file's name: enough to tell one user's servers apart
DEFAULT_PATH = "data/library-of-context.sqlite"
# As libpq reads it. A driver's name, as in SQLAlchemy's `postgresql+psycopg://`, is passed over.
# Whatever a password with a bare `@`, `/` or `&` would spill into must fail to match.
_HOST = r"(?:\[[^\]@/]*\]|[^:,@/?\[\]]*)(?::\d*)?"
_SETTING = r"[\w%]+=[^&]*"
_URL = re.compile(
    rf"""postgres(?:ql)?(?:\+\w+)?://
    (?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/]*))?@)?
    (?P<place>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)
    (?:\?(?P<settings>{_SETTING}(?:&{_SETTING})*)?)?""",
    re.VERBOSE,
)
# Taken for a path, any of these would put a password in the name of a file.
_NOT_A_PATH = re.compile(r"[a-z][a-z0-9+.-]+://|postgres(ql)?:|(\w+=\S* +)*(host|dbname)=", re.I)
_SECRET_SETTING = re.compile(r"password|secret|_key$")
_FORM = (
    "A database URL has the form postgresql://user:password@host:5432/database. Percent-encode "
    "any of `@ / ? & %` in a user's name or password."
)


class Server:
    def __init__(self, name: str, url: str) -> None:
        """`name` is the URL without its secrets."""
        self.name, self.url = name, url

    def __repr__(self) -> str:
        return self.name

    @property
    def has_secrets(self) -> bool:
        return self.name != self.url


Location = Path | Server


def server(url: str) -> Server:
    if not isinstance(url, str) or not (parts := _URL.fullmatch(url.strip())):
        raise InputError(_FORM)

    def joined(password: str | None, settings: list[str]) -> str:
        who = (parts["user"] or "") + (f":{password}" if password else "")
        query = f"?{'&'.join(settings)}" if settings else ""
        return f"postgresql://{who}{'@' if who else ''}{parts['place']}{query}"

    settings = parts["settings"].split("&") if parts["settings"] else []
    public = [s for s in settings if not _SECRET_SETTING.search(unquote(s.partition("=")[0]))]
    return Server(joined(None, public), joined(parts["password"], settings))


def location(given: str | os.PathLike[str]) -> Location:
    if not isinstance(given, str | os.PathLike) or str(given).strip() in ("", ":memory:"):
        raise InputError("The database must be a file, so that events are durable. Give a path.")
    if _NOT_A_PATH.match(str(given).strip()):
        return server(str(given))
    return Path(given).expanduser().resolve()


def chosen(sqlite_path: str | os.PathLike[str] | None, database_url: str | None) -> Location:
    if database_url is None:
        return location(DEFAULT_PATH if sqlite_path is None else sqlite_path)
    if sqlite_path is not None:
        raise InputError("Give a path or `database_url`, and not both.")
    return server(database_url)


def side_path(where: Location, suffix: str = "") -> Path:
    """A file that goes with a database, such as a daemon's token. A server's are the user's own."""
    if isinstance(where, Path):
        return Path(f"{where}{suffix}")
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    digest = hashlib.sha256(where.name.encode()).hexdigest()[:_DIGEST_CHARS]
    return Path(state, "library-of-context", f"postgresql-{digest}{suffix}")
