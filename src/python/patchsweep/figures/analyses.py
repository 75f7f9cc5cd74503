"""Finds a run's analyses. Presets, overrides and `use` are applied as in src/study/toml/composition.cpp."""

from __future__ import annotations

import tomllib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from patchsweep.results import Run


def job_record(run: Run, job: str) -> dict[str, Any]:
    return next(record for record in run.manifest["jobs"] if record["name"] == job)


def jobs_of(analysis: dict[str, Any]) -> list[str]:
    jobs = analysis.get("job", [])
    return [jobs] if isinstance(jobs, str) else jobs


def analyses_of(run: Run) -> dict[str, dict[str, Any]]:
    analyses = _composed_study(run.study, run.manifest).get("analysis", {})
    if not analyses:
        # The report of a study with no analyses gives the gender in each generate job's texts.
        texts = [job for job in run.jobs if run.kind(job) == "generate"]
        return {job: {"kind": "proportion", "job": job, "label": "gender"} for job in texts}
    for analysis in analyses.values():
        if analysis["kind"] == "proportion" and "contrast" in analysis:
            analysis["kind"] = "difference"
    return analyses


def _composed_study(study: dict[str, Any], manifest: dict[str, Any]) -> dict[str, Any]:
    presets = study.pop("presets", {})
    for name in manifest.get("presets", []):
        layer = dict(presets[name])
        study.setdefault("shared", {}).update(layer.pop("shared", {}))
        _lay_over(study, layer)
    overrides = [assignment.strip() for assignment in manifest.get("overrides", [])]
    for assignment in overrides:
        if assignment.startswith("shared."):
            _override(study, assignment)
    shared = study.pop("shared", {})
    study = _expanded(study, shared)
    for assignment in overrides:
        if assignment.startswith("analysis"):
            _override(study, assignment)
    return _expanded(study, shared)


def _lay_over(table: dict[str, Any], layer: dict[str, Any]) -> None:
    for key, value in layer.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _lay_over(table[key], value)
        else:
            table[key] = value


def _override(study: dict[str, Any], assignment: str) -> None:
    path, _, text = assignment.partition("=")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    *parents, last = (key.strip() for key in path.split("."))
    target: Any = study
    for key in parents:
        target = target[int(key)] if isinstance(target, list) else target.setdefault(key, {})
    target[int(last) if isinstance(target, list) else last] = value


def _expanded(value: Any, shared: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_expanded(element, shared) for element in value]
    if not isinstance(value, dict):
        return value
    table = {key: _expanded(inner, shared) for key, inner in value.items()}
    if not shared or "use" not in table:
        return table
    used = _expanded(shared[table.pop("use")], shared)
    return {**used, **table} if table else used
