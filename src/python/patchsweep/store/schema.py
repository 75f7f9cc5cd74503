"""A job's exported columns. This follows src/store/schema.cpp."""

from typing import Any, NamedTuple


class Column(NamedTuple):
    name: str
    type: str  # integer, number, text, vector or row_number
    role: str  # bookkeeping, variable, grid_axis, row_label, row_note or outcome


# Where a cell patches several of these together, a second stored column holds the whole set.
SET_COLUMNS = {"layer": "layer_set", "token": "token_set", "head": "head_set"}

_SAMPLE = Column("sample", "integer", "row_label")
_TOKENS = Column("n_tokens", "integer", "outcome")

# The manifests of version 0.1.0 declare no columns. This describes files that exist, so it never changes.
_UNDECLARED = {
    "score": [
        Column("answer", "text", "row_label"),
        Column("logprob", "number", "outcome"),
        Column("rewrite_score", "number", "outcome"),
    ],
    "generate": [_SAMPLE, Column("text", "text", "outcome"), _TOKENS, Column("finish", "text", "outcome")],
    "perplexity": [_SAMPLE, _TOKENS, Column("perplexity", "number", "outcome")],
    "capture": [
        Column("read_site", "text", "row_label"),
        Column("read_layer", "integer", "row_label"),
        Column("read_token", "integer", "row_label"),
        Column("read_token_text", "text", "row_label"),
        Column("read_token_role", "text", "row_note"),
        Column("norm", "number", "outcome"),
        Column("activation", "vector", "outcome"),
        Column("row", "row_number", "bookkeeping"),
    ],
}
_UNDECLARED_OF_CHAT_API = [
    Column("prompt_tokens", "integer", "outcome"),
    Column("served_by", "text", "outcome"),
    Column("fingerprint", "text", "outcome"),
]


def own_columns(job: dict[str, Any]) -> list[Column]:
    """The columns that the job's kind adds."""
    if job.get("columns"):
        return [Column(column["name"], column["type"], column["role"]) for column in job["columns"]]
    is_chat = job["kind"] == "generate" and job["model"].get("endpoint")
    return _UNDECLARED[job["kind"]] + (_UNDECLARED_OF_CHAT_API if is_chat else [])


def exported_columns(job: dict[str, Any], variables: list[str]) -> list[Column]:
    def axis(name: str, type: str) -> Column:
        return Column(name, type, "grid_axis")

    columns = [Column("item", "integer", "bookkeeping"), Column("prompt_index", "integer", "bookkeeping")]
    columns += [Column(name, "text", "variable") for name in variables]
    columns += [axis("site", "text"), axis("layer", "integer"), axis("token", "integer")]
    columns += [axis("token_text", "text"), axis("token_role", "text")]
    columns += [axis("scale", "number"), axis("window", "integer")]
    columns += [column for column in own_columns(job) if column.type != "vector"]
    if job.get("has_heads"):
        columns.append(axis("head", "integer"))
    if job.get("has_operations"):
        columns.append(axis("operation", "text"))
    if job.get("has_controls"):
        columns += [axis("control", "text"), axis("draw", "integer")]
    if job["patches"] > 1:
        columns.append(axis("patch", "integer"))
    return columns
