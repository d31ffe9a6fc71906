"""Ranks short texts against a query with BM25, in languages with and without spaces between words."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"  # Kana, Chinese characters and Hangul.
RUNS = re.compile(rf"([{UNSPACED}]+)|([^\W_{UNSPACED}]+)")
CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|(?<!s)s|e)$")
SATURATION, LENGTH_WEIGHT = 1.2, 0.75  # BM25's k1 and b.


def terms(text: str) -> list[str]:
    """Words without their English endings. Chinese marks no words, so each character and each pair is a term."""
    found: list[str] = []
    for characters, word in RUNS.findall(unicodedata.normalize("NFKC", text)):
        if word:
            parts = dict.fromkeys([word, *CAMEL_HUMP.split(word)])  # GitHub is found by "github", getTask by "task".
            found += [ENDING.sub("", part.casefold()) for part in parts]
        else:
            found += [*characters, *(characters[start : start + 2] for start in range(len(characters) - 1))]
    return found


def rank(query: str, texts: Mapping[str, str], limit: int) -> list[str]:
    """The keys of the texts that share a term with the query, best first. A rare term counts for most."""
    wanted = dict.fromkeys(terms(query))
    counts: dict[str, Counter[str]] = {}
    lengths: dict[str, int] = {}
    for key, text in texts.items():
        found = terms(text)
        counts[key] = Counter(term for term in found if term in wanted)  # All terms would take far more than the text.
        lengths[key] = len(found)
    average = sum(lengths.values()) / max(len(texts), 1)
    scores: dict[str, float] = {}
    for term in wanted:
        hits = {key: count[term] for key, count in counts.items() if term in count}
        rarity = math.log(1 + (len(texts) - len(hits) + 0.5) / (len(hits) + 0.5))
        for key, times in hits.items():
            damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths[key] / average)
            scores[key] = scores.get(key, 0) + rarity * times / (times + damping)
    return sorted(scores, key=lambda key: (-scores[key], key))[:limit]
