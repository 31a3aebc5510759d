"""A comparison's public page."""

from statistics import fmean

from fl_al.comparison import wording
from fl_al.comparison.outcome import Contender, Contest, Outcome
from fl_al.comparison.statistics import Estimate
from fl_al.reports import charts, privacy, synthetic
from fl_al.reports.page import Figure, Page, Section, Table, count, percent
from fl_al.reports.run_page import keys_table, setup
from fl_al.reports.svg import MUTED

type Colours = dict[str, str]


def colours_of(outcome: Outcome) -> Colours:
    """By the order of naming, so that adding arms changes no colour."""
    return {name: charts.colour(index) for index, name in enumerate(outcome.design.selectors)}


def comparison_page(outcome: Outcome) -> Page:
    design, contests, colours = outcome.design, outcome.contests, colours_of(outcome)
    runs = [run for entry, run in outcome.arms.items() if entry.selector]
    lead = f"{count(len(design.selectors), 'selector')}, {count(design.seeds, 'paired seed')}"
    if design.sweep:
        lead += f", for each {' and '.join(design.sweep)}."
    elif runs:
        lead += f". {setup(runs[0].config, simulated=True)}"
    sections = [_overview(outcome, colours)] if len(contests) > 1 else []
    for contest in contests:
        number = design.settings.index(contest.setting) + 1
        sections.append(_contest(contest, colours, f"-{number}" * bool(design.sweep), outcome))
    return Page(
        "comparison report",
        _warnings(outcome),
        wording.headline(outcome),
        lead,
        _tiles(outcome),
        [*sections, _images(outcome), _privacy(outcome), _details(outcome)],
    )


def _warnings(outcome: Outcome) -> list[str]:
    causes = [privacy.why_no_epsilon(run.config) for run in outcome.arms.values()]
    warnings = []
    if found := sorted(set(filter(None, causes))):
        which = "This comparison has" if all(causes) else "Some arms have"
        warnings.append(f"{which} no ε: {', or '.join(found)}.")
    return warnings + wording.unfinished(outcome)


def _tiles(outcome: Outcome) -> dict[str, str]:
    tiles = {}
    if len(outcome.contests) == 1:
        [contest] = outcome.contests
        best = contest.ranking[0]
        tiles[f"{best.name}, with {best.first.summary['labels']:,} labels"] = _mean(best)
        if contest.ceiling:
            tiles["with all labels"] = _mean(contest.ceiling)
    elif outcome.design.sweep:
        tiles["settings"] = str(len(outcome.design.settings))
        tiles["arms"] = str(len(outcome.design.entries))
    if spent := {run.summary["epsilon"] for run in outcome.arms.values()} - {None}:
        ends = dict.fromkeys(f"{end:.3g}" for end in (min(spent), max(spent)))
        tiles["for each arm" + " that has one" * (not outcome.total_epsilon)] = (
            f"ε = {' to '.join(ends)}"
        )
    if total := outcome.total_epsilon:
        tiles[f"for all {len(outcome.arms)} arms together"] = (
            f"ε = {total:,.{2 if total < 10 else 1}f}"
        )
    return tiles


def _mean(each: Contender) -> str:
    return percent(each.estimate("accuracy").mean)


def _overview(outcome: Outcome, colours: Colours) -> Section:
    contests = outcome.contests
    scores = {
        name: {
            place: each.estimate("accuracy")
            for place, contest in enumerate(contests)
            for each in contest.ranking
            if each.name == name
        }
        for name in colours
    }
    series = [_series(name, colours[name], row) for name, row in scores.items() if row]
    names = [", ".join(value for _, value in contest.setting) for contest in contests]
    keys = ", ".join(outcome.design.sweep)
    chart = charts.lines(series, keys, "final accuracy, %", (0, 100), dict(enumerate(names)))
    rows = [
        [name, *(wording.points(row[i]) if i in row else "–" for i in range(len(contests)))]
        for name, row in scores.items()
    ]
    return Section(
        "All settings",
        figures=[Figure("settings", f"Final accuracy by {keys}", chart)],
        tables=[Table(f"Final accuracy in %, by {keys}", ["selector", *names], rows)],
    )


def _series(name: str, colour: str, estimates: dict[int, Estimate]) -> charts.Series:
    means = [100 * each.mean for each in estimates.values()]
    margins = [100 * (each.margin or 0) for each in estimates.values()]
    return charts.Series(name, colour, list(estimates), means, margins if any(margins) else ())


def _contest(contest: Contest, colours: Colours, suffix: str, outcome: Outcome) -> Section:
    figures = [_curves(contest, colours, suffix)]
    if len(contest.ranking) > 1:
        figures.append(_gaps(contest, colours, suffix))
    return Section(
        contest.title or "Accuracy",
        wording.finding(contest) if len(outcome.contests) > 1 else "",
        [*figures, _by_class(contest, suffix)],
        wording.tables(contest),
        notes=wording.unreached([contest]),
    )


def _curves(contest: Contest, colours: Colours, suffix: str) -> Figure:
    unit, series = contest.reference.first.progress_unit, []
    for each in contest.ranking:
        by_round = zip(*(run.rounds for run in each.runs.values()), strict=True)
        estimates = {
            getattr(rows[0], unit): Estimate.of([row.accuracy or 0 for row in rows])
            for rows in by_round
        }
        series.append(_series(each.name, colours[each.name], estimates))
    caption = "One seed, so there are no bands."
    if banded := sum(bool(each.margins) for each in series):
        caption = "Means over seeds, with 95% bands."
        caption += " Point at a name for its band." * (banded > charts.MOST_BANDS)
    if contest.ceiling:
        xs, top = series[0].xs, 100 * contest.ceiling.estimate("accuracy").mean
        series.append(charts.Series("all labels", MUTED, [0, xs[-1]], [top, top], dashed=True))
    chart = charts.lines(series, unit, "accuracy, %", (0, 100))
    return Figure(f"accuracy{suffix}", f"Accuracy by {unit}", chart, caption)


def _gaps(contest: Contest, colours: Colours, suffix: str) -> Figure:
    reference = contest.reference
    marks = [
        charts.Mark(each.name, 100 * gap.mean, colours[each.name], 100 * (gap.margin or 0))
        for each in contest.ranking
        if each is not reference and (gap := each.less(reference, "accuracy"))
    ]
    chart = charts.intervals(marks, "points of final accuracy")
    caption = "Paired by seed, with 95% intervals. A hollow point is within the noise."
    if len(reference.runs) == 1:
        caption = "One seed cannot tell these differences from noise."
    return Figure(f"differences{suffix}", f"Each less {reference.name}", chart, caption)


def _by_class(contest: Contest, suffix: str) -> Figure:
    rows = {}
    for each in filter(None, [*contest.ranking, contest.ceiling]):
        by_class = zip(*(run.classes for run in each.runs.values()), strict=True)
        known = [
            [s.sensitivity for s in scores if s.sensitivity is not None] for scores in by_class
        ]
        rows[each.name] = [100 * fmean(values) if values else None for values in known]
    chart = charts.heatmap(rows, contest.reference.first.config.classes, "sensitivity")
    caption = "Means over seeds. Each arm's own page has specificity and AUROC too."
    return Figure(f"classes{suffix}", "Accuracy by class", chart, caption)


def _images(outcome: Outcome) -> Section:
    """Of each selector's first seed."""
    return synthetic.section(
        {
            ", ".join(filter(None, [contest.title, each.name])): each.first
            for contest in outcome.contests
            for each in contest.ranking
        }
    )


def _privacy(outcome: Outcome) -> Section:
    arms = outcome.arms
    terms = [line for run in arms.values() for line in privacy.terms(run.config, simulated=True)]
    if outcome.design.ceiling:
        terms.append(
            "The arms with all labels have the same training, ε and seeds, and are not ranked."
        )
    notes = [*wording.total(outcome), *dict.fromkeys(terms)]
    for entry, run in arms.items():
        if entry.selector and run.config.has_guarantee:
            lead = "The figures are of one arm. Selectors and seeds do not change its plan."
            lead += f" This one is {entry.folder}." * bool(entry.setting)
            return Section("Privacy", lead, privacy.figures(run), notes=notes)
    return Section("Privacy", notes=notes)


def _details(outcome: Outcome) -> Section:
    design = outcome.design
    rows = [
        [entry.folder, run.summary["status"], percent(run.summary["accuracy"])]
        + [str(run.summary["epsilon"] or "none")]
        for entry, run in outcome.arms.items()
    ]
    links = [f"{entry.folder}/report.html" for entry in outcome.arms]
    arms = Table("Every arm", ["arm", "status", "accuracy", "ε"], rows, links, folded=True)
    varied = {key: ", ".join(names) for key, names in design.sweep.items()}
    varied["selector"] = ", ".join(design.selectors)
    varied["seed"] = f"{design.base['seed']} to {design.base['seed'] + design.seeds - 1}"
    return Section("Details", tables=[arms, keys_table(design.base | varied)])
