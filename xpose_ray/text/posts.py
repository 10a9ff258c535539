"""What a post asserts: its sentences, without the markup of social media and the calls for attention."""

from functools import lru_cache
from itertools import pairwise

import regex

from xpose_ray.text.denials import is_question, rejects
from xpose_ray.text.key_terms import key_terms, names
from xpose_ray.text.sentences import sentence_spans

# ASCII only, because Chinese goes on after a link without a space.
_LINK = regex.compile(r"(?:https?://|(?<![a-z])www\.|pic\.twitter\.com/)[!-~]+", regex.IGNORECASE)
_TAG = regex.compile(r"[#@]\w+")
_WORD_JOINT = regex.compile(r"_|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
_DECORATION = regex.compile(r"[#@\p{Extended_Pictographic}\p{Emoji_Modifier}\p{RI}\p{Cs}\u200b\ufe0f]")
_ADDRESSEES = regex.compile(r"\A\s*(?:RT\s+@\w+:?\s*|(?:@\w+\s+){2,})")
_CLOSING_TAGS = regex.compile(r"(?<=[.!?。！？\n]|[#@]\w+)(?:[^\w#@]*[#@]\w+#?)++\W*\Z|(?:[#@]\w++\W*+){2,}+\Z")
# A post has sentences that a page would not: in small letters after a mark, or ended by an emoji.
_INFORMAL_END = regex.compile(r"(?<=[!?])\s+(?=\p{L})|\s*\p{Extended_Pictographic}[^\w\n]*(?=\p{Lu})")

# The words of a call for attention or of a feeling. A sentence with hardly any others asserts nothing to check.
_CHATTER = key_terms(
    """absolutely alert amazing anyone attention awesome believe beautiful bravo breaking censored cheers confirmed
    congrats congratulations cover covering crazy damn delete deleted disgrace disgusting everybody everyone exclusive
    fact finally folks friends god good great guys happening hear heard hiding huge important incredible insane know
    link lol look love mainstream media news nobody official omg one outrageous people please post pray praying
    proud read really report reporting repost retweet right rt sad scandal scary see share shame shocking silent
    sheeple source spread talking telling terrible terrifying thanks think thread today true truth unbelievable unreal
    update urgent video viral wake want warning watch whoa word wow wtf
    atención compartan comparte difunde hora increíble medios nadie última urgente vergüenza
    alerte incroyable partagez personne eilmeldung teilen unglaublich compartilhe ninguém
    عاجل انشر شارك شاهد خطير هام
    突发 快讯 紧急 震惊 速看 转发 扩散 请转发 紧急扩散 快转发 最新消息"""
)
_LEAD_IN = regex.compile(r"\A[\[【(]?(?P<words>[^:：!！|\]】)–—]{1,30}?)\s*(?:[:：!！|\]】)–—]+|\s-\s)\s*")
_EMPHASIS = regex.compile(r"\s*\b(?:right now|as we speak|just in(?=\W*[:!]))\b", regex.IGNORECASE)
_PERSONAL = regex.compile(
    r"\b(?:I|[Mm]y|me|[Yy]ou|[Yy]our|[Oo]ur)\b|\A(?:Can['’]t|Cannot|So|Such|What|How|Let['’]s|Don['’]t|Stay|Go|Come)\b"
    r"|\A(?:Look|Watch|Share|Please|Read|Check|Be|Get|Keep|Wake|Help|Pray|Thanks?|Enjoy|Great|Good|Well|See|Bring)\b"
)
_QUANTITY = regex.compile(r"\d|\b(?:dozen|hundred|thousand|million|billion)", regex.IGNORECASE)
_NO = regex.compile(r"(?:no|nope|não|non|nein|لا)\b|不是|没有|并没有", regex.IGNORECASE)
_MIN_KEY_TERMS = 2
_MAX_TERMS_OF_A_DENIAL = 2
# A personal remark or a call to act needs this many to count as a statement of fact.
_MIN_KEY_TERMS_OF_A_REMARK = 5
_SHOUTED_SHARE = 0.8


def plain_query(post: str) -> str:
    """Drops links and emoji, and spells "#HarbourFire" as two words."""
    text = _TAG.sub(lambda tag: _WORD_JOINT.sub(" ", tag.group()), _LINK.sub(" ", post))
    return " ".join(_DECORATION.sub(" ", text).split())


@lru_cache(maxsize=4096)
def claims_of(post: str) -> tuple[str, ...]:
    """The sentences that state something to check. Remarks and questions count only if there is nothing else."""
    sentences = [sentence for sentence in _sentences(post) if not _is_chatter(sentence)]
    return tuple(filter(_states_a_fact, sentences)) or tuple(sentences)


def disowns_itself(post: str) -> bool:
    """Whether it repeats or asks something, and adds a bare "Not true!" or "No", as a debunking does."""
    sentences = _sentences(post)
    is_answered = any(is_question(one) and _NO.match(other) for one, other in pairwise(sentences))
    bare = [sentence for sentence in sentences if len(key_terms(sentence) - _CHATTER) <= _MAX_TERMS_OF_A_DENIAL]
    return is_answered or (len(sentences) > 1 and any(map(rejects, bare)))


def _sentences(post: str) -> list[str]:
    text = _CLOSING_TAGS.sub("", _LINK.sub(" ", _ADDRESSEES.sub("", post)))
    pieces = (piece for start, end in sentence_spans(text) for piece in _INFORMAL_END.split(text[start:end]))
    return list(dict.fromkeys(map(_bare, pieces)))


def _bare(sentence: str) -> str:
    sentence = plain_query(_EMPHASIS.sub("", sentence))
    while (lead_in := _LEAD_IN.match(sentence)) and key_terms(lead_in["words"]) <= _CHATTER:
        sentence = sentence[lead_in.end() :]
    sentence = sentence.lstrip(":!, ")
    capitals, small = (len(regex.findall(kind, sentence)) for kind in (r"\p{Lu}", r"\p{Ll}"))
    is_shouted = capitals > _SHOUTED_SHARE * max(capitals + small, len(sentence) / 2)
    return sentence.capitalize() if is_shouted else sentence


def _is_chatter(sentence: str) -> bool:
    own = key_terms(sentence)
    return len(own - _CHATTER) <= (len(own & _CHATTER) >= 2 and not _QUANTITY.search(sentence))


def _states_a_fact(sentence: str) -> bool:
    if is_question(sentence):
        return False
    is_specific = _QUANTITY.search(sentence) or names(sentence)
    is_remark = _PERSONAL.search(sentence) and not is_specific
    return len(key_terms(sentence) - _CHATTER) >= (_MIN_KEY_TERMS_OF_A_REMARK if is_remark else _MIN_KEY_TERMS)
