"""No citation in an earlier reply points at what a request has lost or moved."""

import pytest

from tests.support import rules
from tests.support.dialogue import call, citing, document, filler, reply, results, user

BUDGET = 5000


def governor(library, budget=BUDGET):
    return library.open_context_governor("t", token_budget=budget)


def text(words):
    return {"type": "text", "text": words}


def answer(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def citations_in(prompt):
    said = [block for m in prompt.messages if m["role"] == "assistant" for block in rules.blocks(m)]
    return [citation for block in said for citation in block.get("citations", ())]


@pytest.mark.parametrize("numbered_along", ["our request", "the transcript"])
def test_a_chat_about_documents_keeps_the_citations_that_still_hold(library, numbered_along):
    messages, prompts = [], []
    for number in range(24):
        messages.append(user([document(filler(200, number)), text(f"And file {number}?")]))
        prompts.append(prompt := governor(library).govern(messages, dialect="anthropic"))
        rules.accept(prompt, "anthropic")
        block = citing(prompt.messages if numbered_along == "our request" else messages)
        messages.append(answer(block | {"citations": block["citations"][-1:]}))
    assert sum(bool(prompt.account["cut"]) for prompt in prompts) >= 2
    assert all(citations_in(prompt) for prompt in prompts[1:]), "the last reply's is there"

    whole = governor(library, 50_000).govern([*messages, user("All?")], dialect="anthropic")
    rules.accept(whole, "anthropic")
    assert [citation["document_index"] for citation in citations_in(whole)] == [*range(24)]


def test_a_citation_of_a_search_result_goes_with_it(library):
    messages = [user("Research it.")]
    for number in range(24):
        made, words = call(), f"Finding {number}."
        found = {"type": "search_result", "source": f"s{number}", "title": "t"}
        where = {"search_result_index": number, "start_block_index": 0, "end_block_index": 1}
        citation = {**found, "type": "search_result_location", "cited_text": words, **where}
        found["content"] = [text(words), text(filler(300, number))]
        messages += [*reply("anthropic", calls=[made]), *results("anthropic", {made.id: [found]})]
        messages += [answer(text("So.") | {"citations": [citation]}), user("Go on.")]
        rules.accept(prompt := governor(library).govern(messages, dialect="anthropic"), "anthropic")
    assert prompt.paged_out_events and citations_in(prompt)


def test_forgetting_a_document_takes_its_quotations_and_renumbers_the_rest(library):
    messages = [user([document("The pin is 4471, keep it safe.")]), answer(text("Seen."))]
    messages.append(user([document(filler(50))]))
    messages += [answer(citing(messages)), user("Thanks.")]
    thread = governor(library)
    first = thread.govern(messages, dialect="anthropic")
    assert first.messages == messages
    thread.forget(first.recent_event_ids[0])
    rules.accept(prompt := thread.govern(messages, dialect="anthropic"), "anthropic")
    assert "4471" not in str(prompt.messages) and len(citations_in(prompt)) == 1


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_citation_that_cannot_be_checked_stays_until_something_is_paged_out(library, is_cut):
    scan = {"type": "document", "source": {"type": "file", "file_id": "f1"}}
    page = {"type": "page_location", "document_index": 0, "document_title": None, "cited_text": "A"}
    web = {"type": "web_search_result_location", "url": "u", "encrypted_index": "e"}
    messages = [user([scan]), *reply("anthropic", filler(9000 if is_cut else 10)), user("And?")]
    messages += [answer(text("So.") | {"citations": [page, web]}), user("Go on.")]
    prompt = governor(library, 8000).govern(messages, dialect="anthropic")
    assert citations_in(prompt) == ([] if is_cut else [page, web]) and "So." in str(prompt.messages)


def test_bedrocks_citations_follow_their_documents_too(library):
    def cited(number):
        where = {"documentChar": {"documentIndex": number, "start": 0, "end": 12}}
        quoted = [{"text": filler(200, number)[:12]}]
        return {"title": f"file {number}", "sourceContent": quoted, "location": where}

    messages = []
    for number in range(20):
        file = {"name": f"file {number}", "source": {"text": filler(200, number)}}
        messages.append(user([{"document": file}, {"text": "And this?"}]))
        content = {"content": [{"text": "So."}], "citations": [cited(0), cited(number)]}
        messages.append(answer({"citationsContent": content}))
    prompt = governor(library).govern([*messages, user("Go on.", "bedrock")], dialect="bedrock")
    blocks = [block for message in prompt.messages for block in message["content"]]
    names = [block["document"]["name"] for block in blocks if "document" in block]
    kept = [c for block in blocks for c in block.get("citationsContent", {}).get("citations", ())]
    assert 0 < len(kept) == len(names) < 20
    assert all(names[c["location"]["documentChar"]["documentIndex"]] == c["title"] for c in kept)
