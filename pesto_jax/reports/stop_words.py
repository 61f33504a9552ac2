"""English words that tell a reader nothing, which a page does not list. Denials and hedges do tell, so are not here."""

_BY_KIND = {
    "determiners": "a an the this that these those some any each every all both either other another such own same",
    "amounts": "much many more most few less several one",
    "pronouns": "i me my mine we us our ours you your yours he him his she her hers it its they them their theirs",
    "reflexives": "myself yourself himself herself itself ourselves themselves",
    "relatives": "who whom whose which what when where why how",
    "auxiliaries": "am is are was were be been being have has had do does did done will would can could should",
    "light verbs": "get go put take made see",
    "prepositions": "of to in on at by for with from about as into onto over under up down out off through during "
    "before after between among against above below around across along within without upon via per",
    "conjunctions": "and or but so if than then because while until since though although whether yet",
    "adverbs": "here there now also too very just only even still again ever already well",
    "fragments": "rt amp s t u im",
}
_WORDS = " ".join(_BY_KIND.values()).split()
_ENDINGS = "s", "m", "re", "ve", "ll", "d"

STOP_WORDS = frozenset([*_WORDS, *(word + mark + end for word in _WORDS for mark in "'’" for end in _ENDINGS)])
