import pytest
from tiktoken_ext import openai_public

from library_of_context.tokenizers import DEFINITIONS, counter
from tests.support import rules


@pytest.mark.parametrize("name", DEFINITIONS)
def test_our_patterns_and_hashes_are_those_that_tiktoken_publishes(name, monkeypatch):
    def instead_of_a_download(url, expected_hash):
        return url.rpartition("/")[2], expected_hash

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", instead_of_a_download)
    published = openai_public.ENCODING_CONSTRUCTORS[name]()
    assert published["pat_str"] == DEFINITIONS[name].pattern
    assert published["mergeable_ranks"] == (f"{name}.tiktoken", DEFINITIONS[name].sha256)


def test_a_long_text_is_counted_exactly_though_in_slices():
    text = "The quick, brown fox isn't 12345 years old.\n" * 20_000
    assert counter()(text) == rules.tokens(text)
