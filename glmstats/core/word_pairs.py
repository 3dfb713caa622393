"""Familiar pairs of words, such as yes and no, of which one affirms what the other denies."""

from collections.abc import Sequence

#: The affirmative comes first.
PAIRS = (
    *(("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f"), ("1", "0"), ("case", "control")),
    *(("positive", "negative"), ("pos", "neg"), ("+", "-"), ("present", "absent"), ("success", "failure")),
    *(("pass", "fail"), ("passed", "failed"), ("dead", "alive"), ("event", "censored")),
    *(("ja", "nein"), ("oui", "non"), ("si", "no"), ("sí", "no"), ("sim", "não"), ("是", "否"), ("有", "无")),
    ("阳性", "阴性"),
)
_NEGATIONS = ("no", "non", "not", "未", "不", "非", "无", "無", "没", "没有")


def folded(level: object) -> str:
    """A level as it is compared: without surrounding spaces, and in one letter case."""
    return str(level).strip().casefold()


def affirmative(levels: Sequence[object]) -> int | None:
    """The position of the "yes" in a familiar pair of words, if the levels are one."""
    if len(levels) != 2:
        return None
    words = [folded(level) for level in levels]
    for index in (0, 1):
        word = words[index]
        other = words[1 - index]
        is_negated = other.endswith(word) and other.removesuffix(word).strip(" -_") in _NEGATIONS
        if (word, other) in PAIRS or is_negated:
            return index
    return None
