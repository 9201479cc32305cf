"""An evaluation of traces in words and table cells."""

from daimon.evaluation.trace_report import LEAST_CASES, TraceReport
from daimon.evaluation.wording import TextTable, interval
from daimon.importers.reading import plural

_NAMES = {
    "vet": "vet",
    "tool_rate": "the tool's error rate so far",
    "run_errors": "the run's recent errors",
    "tier": "tier above 0, as advised",
    "run_errors_same_spend": "the run's recent errors, same spend",
    "after_an_error": "after each error",
    "random_same_spend": "at random, same spend",
    "stuck": "called stuck",
    "had_an_error": "with any error",
    "all": "all",
}


def title(report: TraceReport) -> str:
    errors = f"{plural(report.errors, 'error')} ({report.errors / report.calls:.1%})"
    return f"{plural(report.runs, 'run')}, {plural(report.calls, 'call')}, {errors}"


def tables(report: TraceReport) -> list[TextTable]:
    vet = report.vet
    tier = report.tier
    stuck = report.stuck
    auroc = ([_NAMES[name], interval(found, ".3f")] for name, found in vet.auroc.items())
    bands = (
        [
            f"{b.low:.0%} to {b.high:.0%}",
            f"{b.calls:,}",
            f"{b.mean_chance:.1%}",
            f"{b.failure_rate:.1%}",
        ]
        for b in vet.calibration
    )
    routes = (
        [_NAMES[name], f"{tier.spend[name]:.1%}", interval(found, ".0%")]
        for name, found in tier.caught.items()
    )
    runs = (
        [_NAMES[name], f"{stuck.runs[name]:,}", interval(found, ".0%")]
        for name, found in stuck.failed.items()
    )
    return [
        [["Which call will fail", "AUROC"], *auroc],
        [["Chance by vet", "calls", "mean chance", "failed"], *bands],
        [["The better model", "share of calls", "errors caught"], *routes],
        [["Runs with a known end", "runs", "failed"], *runs],
    ]


def findings(report: TraceReport) -> list[str]:
    rate = report.errors / report.calls
    judged = (
        ("vet", report.vet, "AUROC over the better plain rule", "+.3f", "errors"),
        ("tier", report.tier, "errors caught over the run's recent errors", "+.0%", "errors"),
        (
            "stuck",
            report.stuck,
            "failures over runs with any error",
            "+.0%",
            "stuck runs with an end",
        ),
    )
    lines = [
        f"{name}: too few to tell; that takes {LEAST_CASES} {cases}."
        if score.verdict == "too short to tell"
        else f"{name} {score.verdict}: {interval(score.gain, form)} {over}."
        for name, score, over, form, cases in judged
    ]
    return [
        *lines,
        f"vet's mean chance was {report.vet.mean_chance:.1%}, and {rate:.1%} of calls failed.",
        "Whether a better model would have avoided an error, or saved a run, is not measured.",
    ]
