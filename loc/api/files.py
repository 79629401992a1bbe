"""Read a file and shelve it, for the library and for a user."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.api.awaiting import off_the_loop, perform
from library_of_context.documents.reading import read_path, warnings_about
from library_of_context.model.values import ContextRecord

_PACKAGE_FRAMES = 4  # this, the API's method and its blocking form; then comes the caller's


async def shelve(
    runtime: Runtime, path: Path, source: str | None, **fields: Any
) -> list[ContextRecord]:
    runtime.check_open()
    contents = await off_the_loop(partial(read_path, path))
    fields["source"] = str(path.resolve()) if source is None else source
    fields["sections"] = contents.sections
    op = await off_the_loop(partial(ops.parse, ops.ShelveSections, fields))
    records = await perform(runtime, op)
    for warning in warnings_about(contents, str(path)):
        warnings.warn(warning, stacklevel=_PACKAGE_FRAMES)
    return records
