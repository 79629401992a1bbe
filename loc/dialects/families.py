"""What a family of models demands, in whichever format and through whichever gateway it is called.

To add a family, write its profile and list it in `FAMILIES`. Its `name` is stored in the record of
each request, so it must never change.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from library_of_context.dialects.media import LARGE_IMAGE, Prices

# Which of the reasoning in a request outlives a cut.
KeptReasoning = Literal[
    "none",  # it is signed over everything before it, so it cannot outlive a change there
    "newest",  # the newest step's, if there is room
    "turn",  # all since the user's last message, and the first step after that must be sent
    "all",
]


@dataclass(frozen=True)
class Family:
    name: str
    pattern: str  # finds it in a model's name, in lower case, whatever a gateway puts around that
    prices: Prices
    media_limits: Mapping[str, int]  # how many of each medium a request may hold
    request_bytes: int
    margin: float = 1.0  # the provider's tokens for each of tiktoken's, until usage is reported
    kept_reasoning: KeptReasoning = "newest"
    reasoning_field: str = ""  # which every assistant message must have in Chat Completions
    strict_order: bool = False  # the user opens, and a system message follows the user's turn


_MB = 10**6

# How OpenAI sizes an image. Sides are in pixels.
_GPT_PATCH_SIDE, _TOKENS_A_PATCH, _MOST_FOR_PATCHES = 32, 1.2, 3000
_TILE_SIDE, _LONGEST_SIDE, _SHORTEST_SIDE = 512, 2048, 768  # it is shrunk to these before tiling
_LOW_DETAIL, _TILE = 85, 170  # tokens for any image, and for each tile at high detail
# How Anthropic does. Each patch is one token, and a larger image is shrunk.
_CLAUDE_PATCH_SIDE, _MOST_PATCHES = 28, 4784
GEMINI_IMAGE = 1120  # tokens in Gemini 3, at its default resolution


def _squares(width: float, height: float, side: int) -> int:
    return math.ceil(width / side) * math.ceil(height / side)


def _gpt_image(width: int, height: int) -> int:
    """At high detail: the dearer of the older models' tiles and the newer ones' patches."""
    patches = math.ceil(_TOKENS_A_PATCH * _squares(width, height, _GPT_PATCH_SIDE))
    shrink = min(1, _LONGEST_SIDE / max(width, height), _SHORTEST_SIDE / min(width, height))
    tiles = _squares(width * shrink, height * shrink, _TILE_SIDE)
    return max(_LOW_DETAIL + _TILE * tiles, min(patches, _MOST_FOR_PATCHES))


def _claude_image(width: int, height: int) -> int:
    return min(_squares(width, height, _CLAUDE_PATCH_SIDE), _MOST_PATCHES)


GPT = Family(
    "gpt",
    r"\bgpt-|(?:^|/)o\d",
    Prices(_gpt_image, low_detail=_LOW_DETAIL),
    media_limits={"image": 500},
    request_bytes=512 * _MB,
)
_CLAUDES = r"(?:claude|\b(?:opus|sonnet|haiku|fable|mythos)\b)"
# Only models from Fable 5.1 and Opus 5.5 on check what came before their thinking. All from 4.7 on
# can do without it, so it is safe to treat them alike.
CLAUDE = Family(
    "claude",
    _CLAUDES,
    Prices(_claude_image),
    media_limits={"image": 100, LARGE_IMAGE: 20},
    request_bytes=32 * _MB,
    margin=1.6,  # tiktoken counts 15 to 20% too few, and models from 4.7 on count 30% more again
    kept_reasoning="none",
    strict_order=True,
)
# Up to 4.6, thinking may be manual. The model's turn must then begin with it, however many steps
# that turn has taken since.
CLAUDE_4 = replace(
    CLAUDE,
    name="claude-4",
    pattern=_CLAUDES + r"[-. ]?(?:3|4(?![.-](?:[7-9]|\d\d)\b))\b",
    kept_reasoning="turn",
)
GEMINI = Family(
    "gemini",
    "gemini",
    # A PDF page is 560 tokens and its text. Sound is 32 tokens a second at most.
    Prices(lambda width, height: GEMINI_IMAGE, pdf_page=1500, audio_bytes_a_token=125),
    media_limits={"image": 3000, "video": 10},
    request_bytes=100 * _MB,
    margin=1.15,  # it spends a token on each digit, where tiktoken takes three at once
)
DEEPSEEK = replace(
    GPT,
    name="deepseek",
    pattern="deepseek(?!.*distill)",  # the distilled ones are other makers' models
    kept_reasoning="all",
    reasoning_field="reasoning_content",
)
FAMILIES = (DEEPSEEK, CLAUDE_4, CLAUDE, GEMINI, GPT)  # the first that matches a name has it


def family_named(model: str | None) -> Family | None:
    name = (model or "").lower()
    return next((family for family in FAMILIES if name and re.search(family.pattern, name)), None)
