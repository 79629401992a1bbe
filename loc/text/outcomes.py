"""Guess from its English words whether a result reports a failure.

A guess decides which of a result's own words are shown. It is never itself put into a prompt.
"""

import re

_OPENING_CHARS = 160  # of a result; after these it may quote a file
FAILURE = re.compile(
    r"(?<![\w/.-])(?:errors?(?!\W{1,4}(?:null|none|false|0|\]))|fail(?:ed|ure)|invalid|rejected"
    r"|denied|declined|refused|forbidden|cannot|can't|could ?n[o']t|unable|no replacement"
    r"|not (?:found|permitted|allowed)|no such|no space|read-only|doesn't want|already exists"
    r"|timed out|(?:success|ok)\W{1,4}false|exit(?:ed with)?[ _](?:code|status)\W{0,3}[1-9]\d*)"
    r"(?![\w/-]|\.\w)",
    re.IGNORECASE,
)
_SUCCESS = re.compile(
    r"(?<![\w/.-])(?:ok|done|true|success\w*|updated|edited|created|saved|wrote|written|applied"
    r"|replaced|inserted|deleted|removed)(?![\w/-])",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\b(?:not|no|nothing|never|false|\w+n't)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!]\s|\n\n")


def reads_as_refusal(result: str) -> bool:
    return bool(FAILURE.search(result, 0, _OPENING_CHARS))


def reads_as_success(result: str) -> bool:
    """Its first sentence says so, and denies nothing. A long path may come before the verb."""
    sentence = _SENTENCE_END.split(result[: 3 * _OPENING_CHARS], maxsplit=1)[0]
    return bool(_SUCCESS.search(sentence)) and not _NEGATION.search(sentence)
