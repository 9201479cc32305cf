"""A text's stance: how far it is a caution or an opportunity.

Valence measures what went well or badly. A lesson is often advice about something that has not
happened: "never deploy on a Friday", "batching halves the cost". So cue phrases of advice are
scored and added to the valence. The tables use the syntax of `vocabulary.py`.
"""

import re
from functools import cache
from math import sqrt

from daimon.processors.valence.lexicon import phrases

#: The keys are points of valence. `^` matches the start of a sentence or of a clause.
_CUES: dict[int, str] = {
    -70: """
        ^ never|avoid|don't|dont|beware|caution|careful|warning|danger|refuse|resist|distrust,
        ^ do not, ^ stop, be careful|wary|cautious|warned|suspicious|sceptical|skeptical,
        watch|look out, take care, stay away|out|clear, steer clear, keep away|out, think twice,
        must|should not|never, mustn't, shouldn't, red flag*, warning sign*, bad idea, not worth,
        so|and never|avoid|don't, so|and do not, hard way
    """,
    -40: """
        risk|risks|risked|risking, risky, riskier, danger*, dangerous, unsafe, hazard*, pitfall*,
        trap*, gotcha*, footgun*, caveat*, beware, wary, caution, mistake*, regret*, threat*,
        threaten*, prone, vulnerable, backfire*, ruin*, hurt*, harm*, damage*, destroy*, erode*,
        wipe*, erase*, drain*, exhaust*, bleed*, burn*, burnt, bite*, punish*, penalty*, waste*,
        corrupt*, leak*, mislead*, misled, deceptive, false, fake, scam*, trick*, tempt*, blind*,
        silently, quietly, unnoticed, irreversible, irreversibly, permanently, no undo|way,
        double check*, make sure, be sure, ^ check|verify|validate|confirm|ensure|wait|watch|mind,
        always check|verify|validate|confirm|test|keep|set|review|read|ask|back, ^ only,
        ^ cap|limit|guard|protect|reduce, otherwise, or else, or you|it|they|we, too, unless,
        at the cost|expense, blow*|blew up, run*|ran out, pile* up, lock* up|out, wrong, worse,
        may|might|could be|get|not, collide*, conflict*, clash*, contend*, overfit*, overshoot*,
        run*|ran|fall*|fell short, so|and no, unintended, side effect*,
        end* up|in|badly, sooner or later, stop* working, dry|dries up, collapse*, vanish*, stall*,
        chase*, hasty, rush*, reckless, careless, greed, greedy, complacency, naive, blindly,
        overconfidence, overconfident, overtrade*, overload*, overwhelm*, overflow*, overlook*,
        oversized, excessive, unbounded, unchecked, unlimited, untested, unreliable, unstable,
        distort*, skew*, inflate*, mask*, confuse*, annoy*, alienate*, starve*, choke*, throttle*,
        deplete*, degrade*, undermine*, jeopardize*, jeopardise*, slow* down, slows, crash*,
        lose|loses|losing|lost, costly, painful, disaster*, outage*, attacker*, against you|us,
        days|weeks|months behind|late, rarely, seldom, by accident, accidentally, no guarantee,
        worst, downside, cost|costs us|me|you, eat|eats|ate, kill*, break|breaks, fail*
    """,
    -15: """
        without, not, no, nobody, nothing, cannot, can't, won't, doesn't, didn't, isn't, never,
        before, until, may, might, could, can, must, but, even, cause*, lead*|led to, trigger*,
        expose*, leave*|left, forget*|forgot|forgotten, ignore*, skip*, assume*, rely*, hide*,
        tend* to, differ*, turn* into, become*, keep* on, still, stale, last time,
        hidden, miss*, block*, lock*, invite*, force*, suddenly, sudden, unexpected, spike*
    """,
    15: """
        ^ use|try|prefer|add|batch|buy|take|go|scale|push|switch|enable, let|lets, allow*, enable*,
        give*|gave, help*, keep|keeps|kept, get|gets, bring*|brought, make|makes|made, more, extra,
        most, less, fewer, cut|cuts, reduce*, lower*, raise*, increase*, add|adds|added, half,
        double*, triple*, quadruple*, trim*, shrink*|shrank, simple, quick, fast, free, steady,
        offer*, provide*, deliver*, yield*, remove*, consistently, lowest, highest, bigger,
        early, automatic, automatically, automate*, reuse*, well, good, strong, pay|pays|paid
    """,
    40: """
        opportunity*, upside, edge, advantage*, benefit*, reward*, profit*, profitable, profitably,
        gain*, earn*, win|wins|won|winning, save*, savings, boost*, improve*, lift*, unlock*,
        capture*, harvest*, maximise*, maximize*, optimise*, optimize*, optimal, accelerate*,
        speed*|sped up, speedup*, streamline*, simplify*, sharpen*, halve*, outperform*, beat*,
        free* up, frees, reclaim*, compound*, pay|pays|paid off|well, work* well|best|great,
        better, best, faster, quicker, cheaper, cheapest, fastest, easier, easy, simpler, sooner,
        smoother, efficient, efficiently, effective, dependable, reliably, shortcut*, bargain*,
        shave*, eliminate*, multiply*, enhance*, strengthen*, attract*, convert*, grow*, grew,
        thrive*, shine*, excel*, excellent, superior, lucrative, attractive, favourable, favorable,
        promising, cheaply, quickly, easily, effortless, tightest, quickest, easiest, strongest,
        chance|chances to, room to, capitalise*, capitalize*, seize the, go big|bigger, size up,
        parallelise*, parallelize*, times faster|smaller|more|fewer|less, high|higher returns,
        sweet spot, lean into, double down, worth, ideal, for free, in minutes|seconds,
        a fraction of, make|makes|made it possible|easy|simple, let|lets us|you|me
    """,
}
#: This many characters are enough to show a text's stance, and bound the cost.
_CHARACTERS_READ = 2_000
_LONGEST_CUE = 3
#: This many points give a stance of 0.7, so any clear cue counts nearly as much as a strong one.
_SOFTNESS = 25
_TOKEN = re.compile(r"[a-z]+(?:'[a-z]+)?|[.!?;:,\n]")


def stance_of(text: str, valence: int) -> float:
    """Return a value from -1 for a caution to 1 for an opportunity."""
    advice = _points(text)
    # A warning often names the good thing at stake, so its positive valence counts for half.
    points = advice + (valence / 2 if advice < 0 < valence else valence)
    return points / sqrt(points * points + _SOFTNESS * _SOFTNESS)


def _points(text: str) -> float:
    plain = text[:_CHARACTERS_READ].lower().replace("\u2019", "'")
    tokens = ["^", *(token if token[0].isalpha() else "^" for token in _TOKEN.findall(plain))]
    cues = _cues()
    found = {
        phrase
        for length in range(1, _LONGEST_CUE + 1)
        for start in range(len(tokens))
        if (phrase := " ".join(tokens[start : start + length])) in cues
    }
    # A long text has many cues by chance.
    return sum(cues[phrase] for phrase in found) / sqrt(max(1, len(tokens) / 25))


@cache
def _cues() -> dict[str, int]:
    return {phrase: points for points, table in _CUES.items() for phrase in phrases(table)}
