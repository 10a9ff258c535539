"""The words by which a page passes on a rumour, and those by which it rejects one."""

import regex

_REJECTION = regex.compile(
    r"\b(?:false(?:ly)?|fake|hoax|untrue|incorrect|inaccurate|misleading|baseless|unfounded|fabricated|debunk\w*|bogus"
    r"|doctored|satire|satirical|myth|nonsense|den(?:y|ies|ied)|refut\w+|made up|an? lie|never happened"
    r"|(?:is|are|was|were|['’]s) (?:simply |all )?wrong"
    r"|no (?:evidence|truth|basis|record|proof|such)|none of (?:this|that|it)"
    r"|(?:not|\w+n['’]t) (?:true|so|the case|correct|accurate|real|happen)"
    r"|(?:it|he|she|they|that|this|there) (?:is|was|were|are|has|have|had|did|does|do|will)"
    r"(?: not|n['’]t)(?=\s*[.!:;,])"
    r"|fals[oa]s?|bulo|desm[ie]+nt\w+|engaños[oa]|no es (?:cierto|verdad)|no hay pruebas|boato|não é verdade"
    r"|faux|fausses?|infox|dément\w*|falsch\w*|stimmt nicht|dementier\w+|bufala|фейк\w*|неправда|опроверг\w+)\b"
    r"|辟谣|闢謠|谣言|謠言|不实|不實|虚假|虛假|不属实|不屬實|假消息|假的|并非事实|並非事實|デマ|誤り"
    r"|غير صحيح|لا صحة|كاذب|زائف|مضلل|مفبرك|\b[وف]?(?:نف[ىت]|[يت]نفي)\b",
    regex.IGNORECASE,
)
_HEARSAY = regex.compile(
    r"\b(?:claim(?:s|ed|ing)?|rumou?rs?|viral|alleg\w+|purported\w*|supposedly|circulat\w+"
    r"|(?:posts?|messages?|tweets?|memes?|captions?|users)\b[^.]{0,40}\b(?:says?|said|saying|reads?|suggests?|states?)"
    r"|rumor\w*|circula\w*|rumeurs?|prétend\w*|gerücht\w*|behaupt\w+|angeblich)\b"
    r"|网传|網傳|传言|傳言|流传|流傳|شائع|يزعم|تزعم|ادعاء",
    regex.IGNORECASE,
)


def rejects(text: str) -> bool:
    return bool(_REJECTION.search(text))


def is_hearsay(text: str) -> bool:
    return bool(_HEARSAY.search(text))


def is_question(text: str) -> bool:
    return text.rstrip("\"'”’»」) ").endswith(("?", "？", "؟"))
