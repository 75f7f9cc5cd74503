"""The figures of `Run.plot`. This file chooses the figure for a name.

A job's figure comes from the saved rows, and needs no program. Intervals, verdicts and the labels of
texts have one implementation, in C++, so a figure that shows them is drawn from the report's table.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from patchsweep.errors import InputError, ProgramNotFound
from patchsweep.figures import debias, estimates, heat_map, jobs
from patchsweep.figures.analyses import analyses_of, job_record, jobs_of
from patchsweep.figures.canvas import NotebookFigure

if TYPE_CHECKING:
    from patchsweep.results import Run

Draw = Callable[..., NotebookFigure]

_JOB_FIGURES: dict[str, Draw] = {
    "score": jobs.probabilities,
    "generate": jobs.reply_lengths,
    "perplexity": jobs.perplexity,
    "divergence": jobs.divergence,
    "capture": jobs.activation_norms,
    "lens": jobs.lens,
    "fit": jobs.fit,
}
# Kinds of analysis that are drawn from their job's rows.
_ROW_FIGURES: dict[str, Draw] = {
    "heatmap": heat_map.draw,
    "probability": jobs.probabilities,
    "perplexity": jobs.perplexity,
    "lens": jobs.lens,
    "fit": jobs.fit,
}
# Kinds of analysis that are drawn from the report's table.
_REPORT_FIGURES: dict[str, Draw] = {
    "gap": estimates.gaps,
    "proportion": estimates.label_shares,
    "debias": debias.draw,
    **dict.fromkeys(estimates.PLAIN_KINDS, estimates.plain_estimates),
}
# The keys of an analysis that are also options of a figure, under the options' names.
_OPTION_OF_KEY = {"target": "answer", "measure": "value", "by": "by", "show_texts": "show_texts"}


def plot(run: Run, name: str, *, analysis: bool = True, **options: Any) -> NotebookFigure:
    """Draws an analysis or a job. With `analysis=False`, the study's analyses are ignored."""
    figure = _draw(run, name, analyses_of(run) if analysis else {}, options)
    if not run.finished:
        figure.add_note("The run is unfinished, so this figure rests on the rows that are saved so far.")
    return figure


def _draw(run: Run, name: str, analyses: dict[str, Any], options: dict[str, Any]) -> NotebookFigure:
    is_job = name in run.jobs
    if not is_job and name not in analyses:
        known = ", ".join(dict.fromkeys([*run.jobs, *analyses]))
        raise InputError(f"the run has no results under the name '{name}'; plot one of these: {known}")

    drawable = [each for each, own in analyses.items() if own["kind"] in _ROW_FIGURES | _REPORT_FIGURES]
    chosen = [name] if name in drawable else []
    if is_job and run.kind(name) == "generate":
        # Texts say little until they are labelled, so the job's first analysis stands for it.
        chosen += [each for each in drawable if name in jobs_of(analyses[each])]
    if not chosen and not is_job:
        raise InputError(
            f"'{name}' is an analysis of the kind {analyses[name]['kind']}, which only the report draws; "
            "see run.report()"
        )
    if not chosen:
        return _draw_job(run, name, options)
    try:
        return _draw_analysis(run, chosen[0], analyses[chosen[0]], options)
    except ProgramNotFound:
        if not is_job:
            raise
    warnings.warn(
        f"The analysis '{chosen[0]}' needs a current report, and patchsweep-analyze was not found to make "
        f"one. This figure shows only the saved rows of the job '{name}'.",
        stacklevel=4,
    )
    settings = analyses[chosen[0]]
    if settings["kind"] == "gap":
        # Only the reference group has rewordings, so a mean over them would not be a fair comparison.
        rewording = [settings["rewording"]] if "rewording" in settings else []
        options = {"by": [*rewording, *settings["against"]], **options}
    return _draw_job(run, name, options)


def _draw_job(run: Run, job: str, options: dict[str, Any]) -> NotebookFigure:
    is_grid = run.kind(job) == "score" and job_record(run, job)["patches"] > 0
    draw = heat_map.draw if is_grid else _JOB_FIGURES[run.kind(job)]
    _check_options(draw, job, options)
    return draw(run, job, **options)


def _draw_analysis(run: Run, name: str, settings: dict[str, Any], options: dict[str, Any]) -> NotebookFigure:
    jobs_read = jobs_of(settings)
    if not set(jobs_read) & set(run.jobs):
        raise InputError(f"'{name}' has nothing to show, since the job '{jobs_read[0]}' has no results yet")
    if settings["kind"] in _REPORT_FIGURES:
        draw = _REPORT_FIGURES[settings["kind"]]
        _check_options(draw, name, options)
        figure = draw(run, name, settings, **options)
    else:
        if len(jobs_read) > 1:
            raise InputError(f"'{name}' reads several jobs; plot each by itself: {', '.join(jobs_read)}")
        draw = _ROW_FIGURES[settings["kind"]]
        _check_options(draw, name, options)
        of_study = {_OPTION_OF_KEY[key]: value for key, value in settings.items() if key in _OPTION_OF_KEY}
        figure = draw(run, jobs_read[0], **{**of_study, **options})
    if "title" in settings:
        figure.add_heading(settings["title"])
    return figure


def _check_options(draw: Draw, name: str, options: dict[str, Any]) -> None:
    parameters = inspect.signature(draw).parameters.values()
    allowed = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    for option in options:
        if option not in allowed:
            raise InputError(
                f"the figure of '{name}' has no option '{option}'; it takes {', '.join(allowed)}. A job has "
                "the options of its own figure if it is plotted with analysis=False."
            )
