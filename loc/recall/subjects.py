"""What a user's message is about, given the turns before it.

A message leans on the one before it: much if it is a follow-up ("and how long did that take?"), and
otherwise a little, as talk mostly stays on its topic. Small talk ("thanks!") and a remark on the
last reply ("shorter please") are told by word lists. Those only lower its scores, as any such word
may also be a topic: "Tell me about Nice".

To lean on an earlier message is to search with its words and meaning too, at a lower weight.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from propcache.api import cached_property

from library_of_context.hosts.wrappers import own_words
from library_of_context.text.words import each_term, ends, terms

_CHARS = 4000  # of a message, half from each end; the middle of a long one is mostly pasted
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_LETTER = re.compile(r"[^\W\d_]")
# A capital inside a sentence or a word; or joined parts, with more than a hyphen between words.
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]\w*|\b[a-z]+[A-Z]\w+|\b[A-Za-z]\w*(?:[_./]\w{2,}|-\d+)+")
_FEW_TERMS = 4  # a message with more terms of its own can be searched for without help
# The weight of the earlier message's words and meaning; the message's own weigh 1.
_LEAN_FOLLOWING, _LEAN_ALONE = 0.7, 0.3
_WITHOUT_A_TOPIC = 0.45  # the share of its scores that small talk or a remark keeps


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(term for word in words.split() for term in terms(word))


_SMALL_TALK = _vocabulary(
    """ah ahead alright appreciate awesome bye carry cheers continue cool done excellent fine go
    going good goodbye got great ha haha hello help helpful helps hey hi hm hmm interesting k
    keep let lol look looks lot makes morning much next nice night nope oh ok okay perfect please
    proceed really right see sense sorry sounds sure tell thank thanks thx try understood well
    works wow yeah yep yes
    alles bitte dank danke dir gut hallo ihnen ja klar nein schön sehr super tschüss vielen
    adiós bien favor genial gracias hola muchas muchísimas muy perfecto por sí vale
    accord beaucoup bonjour merci non oui parfait salut ciao grazie mille perfetto
    muito obrigada obrigado olá sim bedankt dankjewel tack takk kiitos dziękuję dzięki
    ederim teşekkür teşekkürler kasih terima cảm ơn ευχαριστώ πολύ תודה רבה شكرا جزيلا
    большое да нет пока понятно привет спасибо хорошо дякую धन्यवाद शुक्रिया बहुत
    谢谢你 谢谢您 谢谢啦 謝謝 多谢 非常感谢 太好了 好的 你好 明白了 再见
    どうもありがとうございます ありがとうございました はい こんにちは
    감사합니다 고마워요 고맙습니다 네 안녕하세요
    ขอบคุณมากครับ ขอบคุณครับ ขอบคุณค่ะ ขอบคุณมากค่ะ สวัสดี"""
)
# Words about a reply itself. Beside other words they count, as small talk does.
_REMARKS = _SMALL_TALK | _vocabulary(
    """actually another answer bit brief briefly bullet bullets certain check cite clarify
    clearer come concise correct detail detailed details double elaborate else exact exactly
    example examples expand explain formal get give know less like list little longer make mean
    one point points prove put quote redo repeat rephrase reword rewrite say sentence sentences
    short shorten shorter show simple simpler simplify simply source sources step steps
    summarise summarize table terms tl dr tldr true two understand version way words wrong
    beispiel ein kürzer mehr corto ejemplo más un court exemple plus короче подробнее пример
    简短一点 举个例子 详细一点 继续"""
)
# "Which version", "about go" and "my list" point at something. "What do you mean?" does not.
_POINTS_AT_SOMETHING = re.compile(
    r"(?:\W*(?:(?:and|but|so),? )?(?:what|which|where|when|who|how (?:many|much)) "
    r"(?![^?]*\b(?:mean|else)\b)"
    r"|.*\b(?:about|my|our) \w)",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(
    r"\b(?:it|its|that|this|they|them|their|these|those|he|she|him|his|her|there|one|ones|else)\b"
    r"|^\W*(?:and|but|so|also|then|no|i meant?|(?:what|how) about)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Subject:
    text: str
    terms: list[str]
    earlier: str = ""  # the user's message that it leans on
    lean: float = 0.0
    reply: str = ""  # what the assistant last said
    weight: float = 1.0  # of its matches
    _cues: dict[re.Pattern[str], bool] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def names(self) -> set[str]:
        """The terms that name a person, a file, a ticket or the like."""
        return {name.casefold() for name in _NAME.findall(self.text)}

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def sentences(self) -> list[str]:
        """Those that have a letter, in lower case."""
        return [one for one in _SENTENCE_END.split(self.lowered) if _LETTER.search(one)]

    @cached_property
    def _questions(self) -> str:
        """Those in the text, or else all of it."""
        return " ".join(one for one in self.sentences if one.endswith("?")) or self.lowered

    def asks(self, cue: re.Pattern[str]) -> bool:
        """Whether its questions, in lower case, hold the cue. Each cue is looked for once."""
        if cue not in self._cues:
            self._cues[cue] = bool(cue.search(self._questions))
        return self._cues[cue]


def _only(vocabulary: frozenset[str], text: str) -> bool:
    return all(term in vocabulary for term in each_term(text))


def is_small_talk(text: str) -> bool:
    return _only(_SMALL_TALK, own_words(text))


def has_topic(text: str) -> bool:
    """It is neither small talk nor a remark."""
    own = own_words(text)
    return bool(_POINTS_AT_SOMETHING.match(own)) or not _only(_REMARKS, own)


def is_remark(text: str) -> bool:
    return not has_topic(text) and (not is_small_talk(text) or own_words(text).endswith("?"))


def searched_part(text: str) -> str:
    """What of a message is looked for."""
    return ends(own_words(text) or text, _CHARS)


def stated(text: str) -> Subject:
    """The subject of a text by itself, such as a search or a `focus`."""
    own = searched_part(text)
    return Subject(own, terms(own) or terms(own, ignored=set()))


def subject_of(message: str, before: Iterable[tuple[str, str]]) -> Subject:
    """`before` has each turn's role and text, newest first."""
    reply = earlier = ""
    for role, text in before:
        if role == "assistant":
            reply = reply or ends(text, _CHARS)
        elif role == "user" and has_topic(text):
            earlier = searched_part(text)
            break
    weight = 1 if has_topic(message) else _WITHOUT_A_TOPIC
    if not earlier:
        return replace(stated(message), weight=weight)
    words = terms(own := searched_part(message))
    follows = len(set(words) - _REMARKS) <= _FEW_TERMS and _POINTS_BACK.search(own)
    return Subject(own, words, earlier, _LEAN_FOLLOWING if follows else _LEAN_ALONE, reply, weight)
