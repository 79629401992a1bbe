"""Tell which files a shell command shows or changes."""

import re
from collections.abc import Iterator

_PREFIX = re.compile(r"^\S*sh -l?c ")
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\1\b|\Z)", re.DOTALL)
_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")
_FILE = re.compile(r"(?:[\w.~@-]*[/\\])*[\w.@-]*\.[A-Za-z]\w{0,9}|(?:[\w.~@-]*/)+[\w-]+")
_REDIRECT = re.compile(r"(?<![\d&>-])(>>?|\btee -a|\btee) *['\"]?([^\s'\"&>]+)")
_SHOWS_FILES = {"cat", "nl", "sed", "head", "tail", "bat", "less", "type", "Get-Content"}
_EDITS_IN_PLACE = re.compile(r"\s*(?:sed|perl)\b.* -\w*i")
_REPLACES_FILES = re.compile(r"\s*(?:rm|mv|git (?:checkout|restore|rm|mv)) ")
_COMMAND_CHARS = 4000  # of a command, for finding its files
LONGEST_PATH = 400  # characters


def bare(command: str) -> str:
    """Without the shell that runs it, and without the text of its here-documents."""
    return _HERE_DOCUMENT.sub(r"\2", _PREFIX.sub("", command))[:_COMMAND_CHARS]


def _files(command: str) -> list[str]:
    words = (word.strip("'\"") for word in command.split()[1:])
    return [word for word in words if len(word) <= LONGEST_PATH and _FILE.fullmatch(word)]


def reads(line: str) -> Iterator[str]:
    for command in _SEPARATOR.split(line):
        writes = _REDIRECT.search(command) or _EDITS_IN_PLACE.match(command)
        if not writes and _SHOWS_FILES.intersection(command.split()[:1]):
            yield from _files(command)


def changes(line: str) -> Iterator[tuple[str, bool]]:
    """Each file, and whether all of it is replaced."""
    if _EDITS_IN_PLACE.search(line):  # its script may hold any separator
        yield from ((file, False) for file in _files(line))
    for command in _SEPARATOR.split(line):
        if _REPLACES_FILES.match(command):
            yield from ((file, True) for file in _files(command))
        for how, file in _REDIRECT.findall(command):
            if file != "/dev/null" and len(file) <= LONGEST_PATH and _FILE.fullmatch(file):
                yield file, how in (">", "tee")
