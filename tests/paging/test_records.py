import zlib

import msgspec

from library_of_context.model.refs import Ref, SourceKind
from library_of_context.paging.layout import Clip, Span
from library_of_context.paging.records import Request, decode_request, encode_request
from tests.support.dialogue import filler, step, user
from tests.support.paging import request

FACTS = {
    "at": 1.5,
    "dialect": "openai",
    "path": ((1, 9),),
    "protected": (),
    "system": (),
    "budget": 900,
    "tokens": {"recent": 700},
    "history_tokens": 5000,
}


def test_a_record_gives_its_layout_back_and_holds_no_text():
    messages = [user("Mend a.py."), *step("openai", "a secret", "open", path="a.py")]
    for number in range(9):
        messages += step("openai", filler(600, number), "open", path=f"{number}.py")
    record = Request(layout=request(messages, 3000).layout, **FACTS)
    assert record.layout.quotes and record.layout.clips
    assert decode_request(encode_request(record)) == record
    assert b"secret" not in zlib.decompress(encode_request(record))


def test_a_record_of_the_first_release_is_read_as_spans():
    layout = {
        "key": 77,
        "length": 9,
        "cut_at": 7,
        "start": 5,
        "kept": [0],
        "rules": [2],
        "clips": {6: {0: [[0, 10]]}},
        "card": [1, 0, 2, 0, 0, 9],
        "marks": {-1: 4},
        "desks": {0: [[False, 4, 0, 12]]},
    }
    old = FACTS | {"layout": layout, "recalled": [[[False, 4, 0, 12], 80, 10, 70, False]]}
    record = decode_request(zlib.compress(msgspec.msgpack.encode(old)))
    excerpt = Span(6, 7, {0: Clip(((0, 10),))})
    assert record.layout.spans == (Span(0, 1), Span(2, 3), Span(5, 6), excerpt, Span(7, 9))
    assert (
        record.layout.recalled
        == {0: (Ref(SourceKind.EVENT, 4, 0, 12),)}
        == {0: (record.recalled[0].ref,)}
    )
    assert record.approximate and not record.layout.settings_hash
