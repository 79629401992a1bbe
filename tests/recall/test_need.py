"""How likely a turn is to need the past."""

import numpy as np
import pytest

from library_of_context.model.corpus import Text
from library_of_context.recall.index import Index
from library_of_context.recall.matches import Matches, Query
from library_of_context.recall.need import need, only_tells
from library_of_context.recall.subjects import stated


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
    unrelated = Query(stated(asked), 0.0, 0, np.float32([0, 1]))
    assert (need(Matches(index, unrelated, np.ones(1, bool))) > 0.5) == needed


@pytest.mark.parametrize(
    ("said", "tells"),
    [
        ("Thanks, Ana. That really helped, and I feel better now.", True),
        ("Yesterday I went to the pottery class. Glazing is fun!", True),
        ("Wow! Sounds like a good plan. We are off to the coast.", True),
        ("My parser broke again. Fix it.", False),
        ("Actually, rewrite the parser, it is too slow.", False),
        ("I need the name of that pottery class.", False),
        ("I forgot which glaze you picked.", False),
        ("That was the glaze we discussed.", False),
        ("It was the blue one, right?", False),
        ("pottery class schedule", False),
        ("RX-204", False),
        ("Ich war gestern im Töpferkurs.", False),
    ],
)
def test_a_turn_only_tells_if_nothing_in_it_may_ask(said, tells):
    matches = Matches(Index(of_books=False), Query(stated(said), 0.0, 0), np.ones(0, bool))
    assert (only_tells(matches) > 0.3) == tells
