"""How likely a turn is to need the past."""

import numpy as np
import pytest

from library_of_context.core.corpus import Text
from library_of_context.core.subjects import stated
from library_of_context.search.index import Index
from library_of_context.search.matches import Matches, Query
from library_of_context.search.need import need


@pytest.mark.parametrize(
    ("said", "asked", "needed"),
    [
        ("Zapasowy klucz jest w garażu.", "Gdzie jest zapasowy klucz?", True),
        ("The spare key is in the garage.", "Where is the spare key?", False),
    ],
)
def test_a_low_cosine_outweighs_matching_words_only_in_english(said, asked, needed):
    index = Index(of_books=False)
    index.add([Text(1, said, 0, 0.5, 0.0)])
    index.add_vectors([(1, np.int8([127, 0]).tobytes())], 2)
    unrelated = Query(stated(asked), 0.0, 0, lambda: np.float32([0, 1]))
    assert (need(Matches(index, unrelated, np.ones(1, bool))) > 0.5) == needed
