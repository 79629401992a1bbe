"""Parse standard input in the format that is named, under a cap on memory.

This runs as a program. It writes a `Contents` as JSON, or the reason for a refusal.
"""

import sys
from collections.abc import Callable
from importlib import import_module

import msgspec
from msgspec.structs import replace

from library_of_context.documents.contents import Contents, Length
from library_of_context.documents.marks import UNKNOWN
from library_of_context.model.errors import InputError

_MAX_MEMORY_BYTES = 2**30  # so that a hostile file cannot exhaust the machine
TOO_MUCH_MEMORY = f"it needs over {_MAX_MEMORY_BYTES >> 20} MiB of memory. Split it"
_UNREADABLE = f"has symbols or parts that cannot be read, and may be misread at each {UNKNOWN}"
# The module that has each format's `read_...`. Only the one that is needed is imported.
_MODULES = {
    "PDF": "pdf",
    "DOCX": "word",
    "ODT": "opendocument",
    "RTF": "rtf",
    "XLSX": "excel",
    "XLS": "excel",
    "ODS": "ods",
    "PPTX": "slides",
    "ODP": "opendocument",
    "EPUB": "web",
    "HTML": "web",
}


def checked(contents: Contents) -> Contents:
    length = Length()
    if not [section for section in contents.sections if length.add(section.text).strip()]:
        raise InputError("it holds no text" + "".join(f". It {w}" for w in contents.warnings[:1]))
    return contents


def parse(kind: str, data: bytes) -> Contents:
    module = import_module(f"library_of_context.documents.{_MODULES[kind]}")
    read: Callable[[bytes], Contents] = getattr(module, f"read_{kind.lower()}")
    contents = read(data)
    if any(UNKNOWN in each.text and not each.may_be_misread for each in contents.sections):
        contents = replace(contents, warnings=(*contents.warnings, _UNREADABLE))
    return checked(contents)


def _main(kind: str) -> None:
    if sys.platform == "linux":  # other systems lack this limit, or do not enforce it
        import resource

        inherited = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if not 0 <= inherited <= _MAX_MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the file's text
    sys.modules["numpy"] = None  # type: ignore[assignment]  # openpyxl would load it for nothing
    reply: Contents | str
    try:
        reply = parse(kind, sys.stdin.buffer.read())
    except InputError as error:
        reply = str(error)
    except MemoryError:
        reply = TOO_MUCH_MEMORY
    except ImportError as error:
        reply = f"the {kind} reader lacks the package {error.name}. Install this library again"
    except Exception:  # the parsers raise many kinds
        reply = f"it is damaged, or is not in the {kind} format. Save or download it again"
    sys.stdout.buffer.write(msgspec.json.encode(reply))


if __name__ == "__main__":
    _main(sys.argv[1])
