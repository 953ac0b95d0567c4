"""Network names that a person would take for one another."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

# By the last words of their Unicode names, the letters of other scripts that pass for Latin ones.
_GREEK_CAPITALS = (
    "ALPHA a,BETA b,EPSILON e,ZETA z,ETA h,IOTA i,KAPPA k,MU m,NU n,OMICRON o,RHO p,TAU t,"
    "UPSILON y,CHI x"
)
_GREEK_SMALL = "ALPHA a,GAMMA y,IOTA i,KAPPA k,NU v,OMICRON o,RHO p,UPSILON u,CHI x"
_CYRILLIC = (
    "A a,VE b,IE e,KA k,EM m,EN h,O o,ER p,ES c,TE t,U y,HA x,DZE s,JE j,SHHA h,QA q,WE w,"
    "BYELORUSSIAN-UKRAINIAN I i,KOMI DE d,STRAIGHT U y"
)
_AS_LATIN = {
    ord(unicodedata.lookup(f"{script} LETTER {name}")): latin
    for script, letters in {
        "GREEK CAPITAL": _GREEK_CAPITALS,
        "GREEK SMALL": _GREEK_SMALL,
        "CYRILLIC CAPITAL": _CYRILLIC,
        "CYRILLIC SMALL": _CYRILLIC,
        "LATIN SMALL": "DOTLESS I i,SCRIPT G g,ALPHA a",
        "CYRILLIC": "PALOCHKA i",
        "ARMENIAN SMALL": "OH o,SEH u,VO n",
    }.items()
    for name, latin in (letter.rsplit(" ", 1) for letter in letters.split(","))
}
_ALIKE_IN_LATIN = str.maketrans("0l1|`\N{RIGHT SINGLE QUOTATION MARK}", "oiii''")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|[tnr])")  # of what a name cannot show
_BLANK = re.compile("[\u115f\u1160\u2800]")  # letters and symbols that draw nothing


def imitated(ssid: str, enrolled: Collection[str]) -> str | None:
    """The enrolled name that is this one, but for case, spaces and look-alike characters."""
    if ssid in enrolled:
        return ssid
    shape = _skeleton(ssid)
    return next((name for name in enrolled if shape and _skeleton(name) == shape), None)


@lru_cache(maxsize=4096)
def _skeleton(name: str) -> str:
    """What is left of a name once all that looks alike is written alike."""
    plain = _BLANK.sub("", unicodedata.normalize("NFKD", _ESCAPE.sub("", name)))
    # Spaces, controls and accents go, and every dash is one.
    kinds = zip(plain, map(unicodedata.category, plain), strict=True)
    seen = "".join("-" if kind == "Pd" else each for each, kind in kinds if kind[0] not in "ZCM")
    latin = seen.translate(_AS_LATIN).casefold().translate(_ALIKE_IN_LATIN)
    return latin.replace("rn", "m").replace("vv", "w")
