"""The daemon's token file, and what counts as loopback."""

import ipaddress
import os
import re
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from library_of_context.model.errors import InputError

_TOKEN_BYTES = 32  # 256 bits cannot be guessed
_TOKEN = re.compile(r"[!-~]{32,4096}")


def new_token() -> str:
    return secrets.token_urlsafe(_TOKEN_BYTES)


def read_token(path: Path) -> str:
    try:
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        exposed = os.name == "posix" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    except OSError as error:
        raise InputError(f"Cannot read the token file {path}: {error.strerror}.") from None
    if exposed:
        raise InputError(f"Others can open the token file. Run: chmod 600 {path}")
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"{path} must hold one line of at least 32 ASCII characters, saved as UTF-8. "
            "Delete it, and `serve` makes a new one."
        )
    return token


def ensure_token(path: Path) -> str:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
        path.write_text(new_token() + "\n", encoding="utf-8")
    return read_token(path)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
