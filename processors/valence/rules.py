"""How words change each other's weight: names, counts, movement, negation and remedy.

A text is split into sentences and clauses, and `_weigh_sentence` applies the rules to each clause
in turn. A rule rewrites token weights in place, in one pass or window, so scoring is linear.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise, takewhile
from math import copysign

from daimon.processors.fold.sums import add_up
from daimon.processors.valence.lexicon import WordRole, lexicon
from daimon.processors.valence.tokens import Token, tokenize

#: The weight of a quantity rising or falling, or of an expected event not happening.
_EVENT_WEIGHT = 2.0
#: "Not bad" is less good than "bad" is bad. The figure is VADER's.
_NEGATED = -0.74
_NEGATION_REACH = 4
_QUANTITY_REACH = 8
#: How much a clause counts, by the word that opens it.
_EMPHASIS = {WordRole.CONTRAST: 1.5, WordRole.BACKGROUND: 0.4, WordRole.CONDITION: 0.0}
_BREAKS = {WordRole.LINK, *_EMPHASIS}
#: The share of earlier weight that remains after "but", and of negative weight after a remedy.
_SUPERSEDED = 0.4
#: An instruction or a description names trouble without reporting any.
_MENTIONED = 0.1
#: These words introduce how something ended, not what ended: "the trade ended in a loss".
_MANNER_WORDS = frozenset(("in", "with", "on", "at", "up", "as", "by", "for"))
_END = Token("", WordRole.STOP)


def weigh(text: str) -> list[float]:
    """Return the non-zero weights of the sentences of `text`, on VADER's scale."""
    tokens, technical = tokenize(text)
    weights: list[float] = []
    for sentence in _sentences(tokens):
        weight, remedied = _weigh_sentence(sentence, technical)
        if remedied and weights and weights[-1] < 0:
            weights[-1] *= _SUPERSEDED
        if weight:
            weights.append(weight)
    return weights


def _sentences(tokens: list[Token]) -> Iterator[list[Token]]:
    runs = groupby(tokens, key=lambda token: token.role is WordRole.STOP)
    return (list(run) for is_stop, run in runs if not is_stop)


def _clauses(sentence: list[Token]) -> Iterator[list[Token]]:
    """Each clause begins with the word that opened it."""
    start = 0
    for at, token in enumerate(sentence):
        if token.role in _BREAKS and at > start:
            yield sentence[start:at]
            start = at
    yield sentence[start:]


def _weigh_sentence(sentence: list[Token], technical: bool) -> tuple[float, bool]:
    """Return the sentence's weight, and whether the sentence reports a remedy."""
    good = bad = 0.0
    remedied = False
    subject = 0
    for clause in _clauses(sentence):
        if technical:
            _mute_names(clause)
        _read_numbers(clause)
        subject = _move_quantities(clause, subject)
        _boost(clause)
        _negate(clause, technical)
        opener = clause[0].role
        if opener is WordRole.CONTRAST:
            good = good * _SUPERSEDED
            bad = bad * _SUPERSEDED
        if _remedy(clause) and opener not in (WordRole.BACKGROUND, WordRole.CONDITION):
            bad = bad * _SUPERSEDED
            remedied = True
        emphasis = _EMPHASIS.get(opener, 1.0)
        good += emphasis * add_up(token.weight for token in clause if token.weight > 0)
        bad += emphasis * add_up(token.weight for token in clause if token.weight < 0)
    if technical and _only_mentions(sentence):
        return (good + bad) * _MENTIONED, False
    return good + bad, remedied


def _only_mentions(sentence: list[Token]) -> bool:
    known = lexicon()
    opening = [token.text for token in sentence[:3] if token.text != "please"]
    if len(opening) > 1 and opening[0] in known.instructions and opening[1] in known.articles:
        return True
    if sentence[0].role is WordRole.CONDITION:
        return True
    # "The scheduled job failed" has a describing word too, but it reports an event.
    described = any(token.role is WordRole.DESCRIPTION for token in sentence)
    return described and not any(_is_event(token) for token in sentence)


def _is_event(token: Token) -> bool:
    return bool(token.weight) and not token.polarity


def _mute_names(clause: list[Token]) -> None:
    """An "error log" is not an error, and neither is "timeout=30"."""
    artifacts = lexicon().artifacts
    for token, after in pairwise(clause):
        is_noun = token.polarity or token.text in ("crash", "success", "recovery")
        is_setting = token.text == "timeout" and after.text in ("=", "is", "to", "of", "from")
        if (is_noun and after.text in artifacts) or is_setting:
            token.weight = 0.0


def _read_numbers(clause: list[Token]) -> None:
    """A zero negates what it counts. A sign, or a second number, gives a direction."""
    earlier: Token | None = None
    for at, token in enumerate(clause):
        before = clause[at - 1] if at else _END
        labelled = at > 1 and before.text in (":", "=")
        if labelled and token.text in ("none", "false"):
            clause[at - 2].weight *= _NEGATED
            token.role = WordRole.WORD
        if token.role is not WordRole.NUMBER:
            continue
        if token.amount == 0 and labelled:
            clause[at - 2].weight *= _NEGATED
        elif before.text == "to" and earlier and abs(token.amount - earlier.amount) > 0:
            token.role = WordRole.RISE if token.amount > earlier.amount else WordRole.FALL
        elif token.amount == 0:
            token.role = WordRole.FALL if before.text in ("to", "at") else WordRole.NEGATION
        elif token.text[0] in "+-":
            token.role = WordRole.RISE if token.text[0] == "+" else WordRole.FALL
            # Bare, "-9" may be a flag or a time zone; "-9%" and "-$9" are results.
            if _has_unit(token):
                token.weight = copysign(_EVENT_WEIGHT, token.amount)
        elif (way := before.text.rpartition(" ")[2]) in ("up", "down") and _has_unit(token):
            before.role = WordRole.RISE if way == "up" else WordRole.FALL
            before.weight = _EVENT_WEIGHT if before.role is WordRole.RISE else -_EVENT_WEIGHT
        earlier = token


def _has_unit(number: Token) -> bool:
    return bool(number.text.strip("+-0123456789.,"))


def _move_quantities(clause: list[Token], subject: int) -> int:
    """Weigh each rise or fall by the quantity that moved. Return the last quantity's polarity.

    A clause with no quantity refers to the previous one: "latency is 80 ms, down from 200".
    """
    losses = lexicon().losses
    has_quantity = any(token.polarity for token in clause)
    for at, token in enumerate(clause):
        if token.role not in (WordRole.RISE, WordRole.FALL):
            continue
        direction = 1 if token.role is WordRole.RISE else -1
        if quantity := _nearest_quantity(clause, at):
            if quantity.text in losses and token.text[0] == "-":
                direction = 1
            quantity.weight = 0.0
            token.weight = _EVENT_WEIGHT * direction * quantity.polarity
        elif subject and not has_quantity and at <= 2:
            token.weight = _EVENT_WEIGHT * direction * subject
    return next((token.polarity for token in reversed(clause) if token.polarity), subject)


def _nearest_quantity(clause: list[Token], at: int) -> Token | None:
    for distance in range(1, _QUANTITY_REACH + 1):
        if at >= distance and clause[at - distance].polarity:
            return clause[at - distance]
        # A verb's object comes close behind it, and a compound ends in its head: "account fees".
        if distance <= 4 and at + distance < len(clause) and clause[at + distance].polarity:
            compound = clause[at + distance : at + distance + 2]
            return compound[-1] if compound[-1].polarity else compound[0]
    return None


def _boost(clause: list[Token]) -> None:
    for at, token in enumerate(clause):
        if token.role is WordRole.BOOSTER:
            for after in clause[at + 1 : at + 3]:
                if after.weight and after.role is not WordRole.BOOSTER:
                    after.weight += copysign(1, after.weight) * token.weight
                    break
            token.weight = 0.0


def _negate(clause: list[Token], technical: bool) -> None:
    for at, token in enumerate(clause):
        if token.role is not WordRole.NEGATION:
            continue
        scope = _scope(clause, at)
        weighted = [after for after in scope if after.weight]
        expected = next((after for after in scope[:2] if after.role is WordRole.EXPECTED), None)
        # "Did not find any errors" is good news, and "cannot load the broken file" is not.
        denies_trouble = (
            weighted and weighted[0].weight < 0 and (weighted[0].polarity or not expected)
        )
        if denies_trouble or not technical:
            token.weight = 0.0
        elif expected:
            expected.weight = -_EVENT_WEIGHT
            weighted = [after for after in weighted if after.weight > 0]
        # Negate only the words with the first word's sign: "no doubt you'll love it".
        for after in [after for after in weighted if after.weight * weighted[0].weight > 0]:
            after.weight *= _NEGATED
        if denies_trouble and token.text in ("no longer", "no more"):
            weighted[0].role = WordRole.REMEDY


def _scope(clause: list[Token], at: int) -> list[Token]:
    """Return the few tokens that the negation at `at` covers, up to any other negation."""
    end = at + 1 + _NEGATION_REACH
    # "No data was lost or exposed" denies both.
    if any(token.text in ("or", "nor") for token in clause[end - 1 : end + 1]):
        end += 2
    reach = clause[at + 1 : end]
    return list(takewhile(lambda token: token.role is not WordRole.NEGATION, reach))


def _remedy(clause: list[Token]) -> bool:
    """Cancel the negative weights if the clause says that a problem is over, and return True."""
    if any(token.role is WordRole.NEGATION and token.weight for token in clause):
        return False
    if not any(token.role is WordRole.REMEDY and token.weight > 0 for token in clause):
        at = next((at for at, token in enumerate(clause) if token.role is WordRole.ENDING), None)
        if at is None or any(token.role is WordRole.NEGATION for token in clause):
            return False
        ended = [
            *clause[:at],
            *takewhile(lambda token: token.text not in _MANNER_WORDS, clause[at:]),
        ]
        if not any(token.polarity < 0 and token.weight < 0 for token in ended):
            return False
        clause[at].weight = _EVENT_WEIGHT
    for token in clause:
        token.weight = max(token.weight, 0.0)
    return True
