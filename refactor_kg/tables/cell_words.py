"""What a cell may say other than a name: a number, true, false, or that its value is missing."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")

# In lower case. Excel saves its truth values in the user's language.
TRUE = _words("1 +1 1.0 true t yes y wahr vrai verdadero verdadeiro vero waar")
FALSE = _words("0 -1 −1 0.0 -1.0 false f no n falsch faux falso onwaar")

# What R, pandas and databases write for a missing value. Each may be a name too: NA is Namibia.
MAYBE_MISSING = _words("NA N/A n/a NaN nan NULL null None")

# A spreadsheet's errors, in the languages above, and what pandas and SQL dumps mark a gap with.
SURELY_MISSING = _words(
    r"""
    #N/A #REF! #NAME? #VALUE! #DIV/0! #NUM! #NULL! #SPILL! #CALC! #ERROR!
    #NV #BEZUG! #WERT! #ZAHL! #NOM? #VALEUR! #NOMBRE! #N/D #¡REF! #¿NOMBRE? #¡VALOR! #¡DIV/0!
    #NOME? #VALOR! #RIF! #VALORE! #N/B #VERW! #NAAM? #WAARDE! <NA> \N
    """
)

# In lower case, for a column that holds no names.
MISSING = frozenset(word.casefold() for word in ("", *MAYBE_MISSING, *SURELY_MISSING))
