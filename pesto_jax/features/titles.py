"""NLPBK's title rule (Sec. 3.2 and 4): a title in capitals sets a flag and is lower-cased."""

import unicodedata

import regex

# ReINTEL writes links, phone numbers and addresses as placeholders in capitals, which belong to no title.
_WORD = r"(?<![\p{L}\p{M}])(?!(?<=<)(?:URL|PHONE|EMAIL)>)(?:\p{Lu}\p{M}*)++(?!\p{L})"
_CAPITALS = regex.compile(rf"(?P<word>{_WORD})(?:[^\p{{L}}\r\n]++(?P<word>{_WORD}))*")
_ABBREVIATION = regex.compile(r".|[BCDĐFGHJKLMNPQRSTVWXZ]+")
_BEFORE_FIRST_LETTER = regex.compile(r"\P{L}*")


def lower_titles(text: str) -> tuple[str, bool]:
    """The text in NFC with its titles in lower case, and whether it had one.

    A title is a run of capitals within a line that has three words, or two if it opens the post. Single letters and
    abbreviations with no vowel do not count as words.

    >>> lower_titles("TIN NÓNG: Mưa lớn ở TP HCM")
    ('tin nóng: Mưa lớn ở TP HCM', True)
    """
    text = unicodedata.normalize("NFC", text)
    opening = _BEFORE_FIRST_LETTER.match(text).end()

    def lower(run: regex.Match[str]) -> str:
        words = sum(not _ABBREVIATION.fullmatch(word) for word in run.captures("word"))
        return run[0].lower() if words >= (2 if run.start() == opening else 3) else run[0]

    lowered = _CAPITALS.sub(lower, text)
    return lowered, lowered != text
