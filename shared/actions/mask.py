"""Hides values. Where it is unclear whether a key is meant, it is hidden."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property, lru_cache

from shared.actions.base import Draft, Fields, Step
from shared.body.fields import Paths, find_spans, paths_of
from shared.body.spans import STRING, Edit, apply_edits, unquote, value_end
from shared.body.syntax import Unreadable, check_json
from shared.body.values import dump

MASKED = "***MASKED***"
MASKED_JSON = dump(MASKED)

_STRING_OR_KEY = re.compile(rf"({STRING})([ \t\r\n]*:[ \t\r\n]*)?")
_JSON_IN_STRING = re.compile(r'"(?: |\\[nrt])*+[{[]')
_SPELLING = str.maketrans("[", ".", "]-_ ")
_SEPARATORS = r"[-_ .\[\]]*+"
_END_OF_NAME = r'[-_ \]]*+(?:[.\[]|\\*+")'


def _spell(key: str) -> str:
    """One spelling for apiKey, api_key and API-KEY, and for user[key] and user.key."""
    return unicodedata.normalize("NFKC", key).casefold().translate(_SPELLING).rstrip(".") or key


_spell_short = lru_cache(4096)(_spell)


def spell(key: str) -> str:
    return _spell_short(key) if len(key) < 100 else _spell(key)


class Mask(Step):
    fields: Fields

    @cached_property
    def _names(self) -> frozenset[str]:
        """The bare names, which match at every depth."""
        return frozenset(name for field in self.fields if "." not in (name := spell(field.removeprefix("$.."))))

    @cached_property
    def _paths(self) -> Paths:
        return frozenset(map(spell, paths_of(field for field in self.fields if "." in spell(field))))

    @cached_property
    def _name_endings(self) -> list[re.Pattern[str]] | None:
        """For plain names, patterns that find in lower-cased ASCII text every string that could hold one as a key."""
        if not all(re.fullmatch("[a-z][a-z0-9]*", name) for name in self._names):
            return None
        return [re.compile(_SEPARATORS.join(name) + _END_OF_NAME) for name in self._names]

    def apply(self, draft: Draft) -> str:
        return apply_edits(draft.text, self.edits(draft.text))

    def edits(self, text: str) -> list[Edit]:
        edits = list(self._edits_by_name(text)) if self._names else []
        if self._paths:
            spans = find_spans(text, self._paths, spell, flattened=True)
            edits += [Edit(start, end, MASKED_JSON) for start, end in spans]
        return edits

    def hides(self, key: str) -> bool:
        """A flattened key, such as a form's card[number], is hidden by any of its parts."""
        name = spell(key)
        return not self._names.isdisjoint(name.split(".")) or name.replace(".", "") in self._names

    def _edits_by_name(self, text: str) -> Iterator[Edit]:
        covered = 0
        for string in self._candidates(text):
            if string.start() < covered:
                continue
            if string[2]:
                if self.hides(unquote(string[1])):
                    covered = value_end(text, string.end())
                    yield Edit(string.end(), covered, MASKED_JSON)
            elif _JSON_IN_STRING.match(text, string.start()) and (masked := self._inside(unquote(string[1]))):
                yield Edit(*string.span(), dump(masked))

    def _inside(self, text: str) -> str | None:
        """Masks JSON that travels in a string, as the message of AWS SNS does."""
        try:
            check_json(text.encode(errors="backslashreplace"))
        except Unreadable:
            return None
        edits = list(self._edits_by_name(text))
        return apply_edits(text, edits) if edits else None

    def _candidates(self, text: str) -> Iterator[re.Match[str]]:
        """The strings worth looking at, in order: all of them, unless a quick search can rule most out."""
        if self._name_endings is None or not text.isascii() or ("\\" in text and "\\u" in text):
            yield from _STRING_OR_KEY.finditer(text)
            return
        lowered, position = text.lower(), 0
        for hit in sorted(match.start() for pattern in self._name_endings for match in pattern.finditer(lowered)):
            if hit >= position and (string := _STRING_OR_KEY.match(text, _opening_quote(text, hit))):
                position = string.end()
                yield string


def _opening_quote(text: str, inside: int) -> int:
    """Looking back from inside a string, every quote but the opening one follows a backslash."""
    quote = text.rfind('"', 0, inside)
    while quote > 0 and text[quote - 1] == "\\":
        quote = text.rfind('"', 0, quote)
    return quote
