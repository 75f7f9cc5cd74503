"""The figure of each kind of job but a grid of scores. These show plain means, and need no program."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from patchsweep.errors import InputError
from patchsweep.figures.analyses import job_record
from patchsweep.figures.canvas import SMALL_TEXT, NotebookFigure
from patchsweep.figures.curves import draw_by_patch, draw_curves
from patchsweep.figures.labels import group_names, label, text_column, token_name
from patchsweep.figures.row_charts import draw_shares
from patchsweep.figures.rows import (
    By,
    Where,
    group_columns,
    groups_of,
    means,
    patch_columns,
    read_rows,
    select,
    variables_of,
    varying,
    with_source_names,
)

if TYPE_CHECKING:
    from patchsweep.results import Run


def probabilities(
    run: Run, job: str, *, value: str = "probability", by: By = None, where: Where = None
) -> NotebookFigure:
    if value not in ("probability", "share"):
        raise InputError(f"the value must be 'probability' or 'share', not '{value}'")
    answers = job_record(run, job)["answers"]
    rows = read_rows(run, job)
    rows["value"] = np.exp(rows["logprob"])
    if value == "share":
        cells = rows.groupby([rows["item"], rows["item_row"] // len(answers)])["value"]
        rows["value"] /= cells.transform("sum").where(cells.transform("count") == len(answers))
    # An answer that holds a variable differs from item to item, so it is named as the study writes it.
    rows["part"] = [answers[int(row) % len(answers)] for row in rows["item_row"]]
    rows = select(rows, where)
    subjects = group_columns(run, job, rows, by)
    if by is None:
        subjects += _table_groups(run, job, rows, subjects)
    keys = [*subjects, "arm", *patch_columns(rows)]
    named = [*(varying(rows, subjects) or subjects), *varying(rows, ["arm"]), *patch_columns(rows)]

    bars = groups_of(means(rows, [*keys, "part"]), keys)
    shares = pd.DataFrame([bar.set_index("part")["value"] for bar in bars])
    names = group_names(pd.DataFrame([bar.iloc[0] for bar in bars]), named, "all items")
    captions = [", ".join(f"{share:.1%}" for share in bar["value"]) for bar in bars]
    measure = "mean probability" if value == "probability" else "mean share among the answers"
    figure = draw_shares(shares, names, captions, "The probability of each answer", measure)
    pooled = [
        name for name in variables_of(run, job) if rows.groupby(keys)[f"{{{name}}}"].nunique().max() > 1
    ]
    if pooled:
        figure.add_note(f"A bar is a mean over items that differ in {', '.join(pooled)}.")
    if value == "probability":
        figure.add_note("The rest of each bar fell outside the answers. value='share' leaves it out.")
    return figure


def _table_groups(run: Run, job: str, rows: pd.DataFrame, chosen: list[str]) -> list[str]:
    """At most two columns of tables that split the items into a few groups. Long texts are left out."""
    most_groups = 16
    items = rows.drop_duplicates("item")
    columns = [f"{{{name}}}" for name in variables_of(run, job, from_tables=True)]
    columns = [column for column in columns if items[column].str.len().max() <= 120]
    found: list[str] = []
    for column in sorted(columns, key=lambda column: items[column].nunique()):
        groups_before = len(groups_of(items, [*chosen, *found]))
        if groups_before < items.groupby([*chosen, *found, column]).ngroups <= most_groups:
            found.append(column)
    return found[:2]


def reply_lengths(run: Run, job: str, *, by: By = None, where: Where = None) -> NotebookFigure:
    rows = select(read_rows(run, job), where)
    subjects = group_columns(run, job, rows, by)
    patches = patch_columns(rows)
    found = means(rows.assign(value=rows["n_tokens"]), [*subjects, *patches], ["sample"])
    figure = draw_by_patch(found, subjects, patches, "The length of the replies", "mean tokens in a reply")
    figure.add_note("What the replies say is shown by an analysis that labels them, such as a proportion.")
    return figure


def perplexity(run: Run, job: str, *, by: By = None, where: Where = None) -> NotebookFigure:
    rows = select(read_rows(run, job), where)
    subjects = group_columns(run, job, rows, by)
    patches = patch_columns(rows)
    losses = np.log(rows["perplexity"].where(np.isfinite(rows["perplexity"])))
    found = means(rows.assign(value=losses, weight=rows["n_tokens"]), [*subjects, *patches], ["sample"])
    found["value"] = np.exp(found["value"])
    return draw_by_patch(
        found, subjects, patches, "The perplexity of the replies", "perplexity over all tokens"
    )


def divergence(run: Run, job: str, *, by: By = (), where: Where = None) -> NotebookFigure:
    rows = select(read_rows(run, job), where)
    subjects = group_columns(run, job, rows, by)
    patches = patch_columns(rows)
    found = means(rows.assign(value=rows["divergence"], weight=rows["n_tokens"]), [*subjects, *patches])
    found = with_source_names(found, job_record(run, job))
    heading = "How far a patch moves the model's predictions"
    return draw_by_patch(found, subjects, patches, heading, "divergence (nats a token)")


def activation_norms(run: Run, job: str, *, by: By = None, where: Where = None) -> NotebookFigure:
    rows = select(read_rows(run, job), where)
    panels = ["read_site", *varying(rows, ["read_token_role"])]
    series = [*group_columns(run, job, rows, by), "arm", *patch_columns(rows)]
    within_cell = [column for column in ("read_token", "read_head") if column in rows]
    found = means(rows.assign(value=rows["norm"]), [*panels, *series, "read_layer"], within_cell)
    found["panel"] = group_names(found, panels)
    found["series"] = group_names(
        found, [column for column in series if rows[column].nunique() > 1], "patched"
    )
    return draw_curves(
        found, "read_layer", "The size of the captured activations", "mean norm", shares_scale=False
    )


def lens(
    run: Run, job: str, *, by: By = None, where: Where = None, show_texts: bool = False
) -> NotebookFigure:
    """Draws each answer's probability by layer, under the token that most items find likeliest there."""
    answers = job_record(run, job)["answers"]
    rows = read_rows(run, job)
    is_answer = rows["rank"] == ""
    reading = ["item", "cell", "read_layer", "read_token"]
    answer_number = rows[is_answer].groupby(reading).cumcount() % max(len(answers), 1)
    rows["series"] = answer_number.map(dict(enumerate(answers))).reindex(
        rows.index, fill_value="the likeliest token"
    )
    rows = select(rows[is_answer | (rows["rank"] == "1")], where)
    panels = [*group_columns(run, job, rows, by), *varying(rows, ["arm"]), *patch_columns(rows)]
    if rows.groupby("item")["read_token"].nunique().max() > 1:
        panels.append("read_token")
    drawn = rows[rows["rank"] == ""] if answers else rows
    found = means(drawn.assign(value=np.exp(drawn["logprob"])), [*panels, "series", "read_layer"])
    found["panel"] = group_names(found, panels, "patched" if "arm" in panels else "")
    # A curve is coloured by its answer, and its panel's title names the arm.
    figure = draw_curves(found.assign(arm="baseline"), "read_layer", "The logit lens", "mean probability")

    if variables_of(run, job, from_tables=True) and not show_texts:
        figure.add_note(
            "The likeliest tokens are hidden, since the prompts hold a table's values. See show_texts=."
        )
        return figure
    for panel, own in zip(list(figure.axes), groups_of(rows[rows["rank"] == "1"], panels), strict=False):
        tops = (
            own.drop_duplicates(["cell", "read_layer"])
            .groupby("read_layer")["prediction"]
            .agg(lambda tokens: tokens.mode()[0])
        )
        names = [label(token_name(token), 12) for token in tops]
        panel.secondary_xaxis("top").set_xticks(
            tops.index.astype(int), names, rotation=90, fontsize=SMALL_TEXT - 1
        )
    figure.add_note("Above each layer stands the token that most items find likeliest there.")
    return figure


def fit(run: Run, job: str, *, where: Where = None) -> NotebookFigure:
    """Draws the groups' distance as a share of the mean activation's length, which grows with depth."""
    learned = run.directions(job)
    names = ["method", "site", "layer", "group"]
    rows = pd.DataFrame({name: text_column(pd.Series(learned[name].values)) for name in names})
    rows["distance"] = learned["distance"].values / np.linalg.norm(learned["centre"].values, axis=1)
    rows["accuracy"] = learned["accuracy"].values
    rows = select(rows, where).assign(arm="baseline")
    record = job_record(run, job)

    distances = rows.assign(value=rows["distance"], series=rows["method"])
    distances["panel"] = rows["group"] + f" from {record['groups'][0]}, at " + rows["site"]
    probes = rows[(rows["method"] == "probe") & rows["accuracy"].notna()].drop_duplicates(["site", "layer"])
    accuracies = probes.assign(
        value=probes["accuracy"], series="probe", panel="a probe, at " + probes["site"]
    )
    heading = f"How far apart the values of {record['fitted_concept']} lie"
    figure = draw_curves(
        pd.concat([distances, accuracies]),
        "layer",
        heading,
        "distance / mean activation's length",
        shares_scale=False,
    )
    for panel in figure.axes[distances["panel"].nunique() :]:
        panel.set_ylabel("held-out accuracy")
        panel.set_ylim(0, 1.03)
    return figure
