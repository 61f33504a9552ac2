"""Scores and data sets as a few lines of text."""

from pathlib import Path
from typing import Any


def _table(rows: dict[str, Any]) -> list[str]:
    width = max(map(len, rows), default=0)
    return [f"  {name:<{width}}  {value}" for name, value in rows.items()]


def score_lines(scores: dict[str, Any]) -> list[str]:
    rows = {
        "accuracy": f"{scores['accuracy']:.3f}  (always answering the commonest label: {scores['majority_rate']:.3f})",
        "macro-F1": f"{scores['macro_f1']:.3f}",
    }
    rows |= {f"F1, {label}": f"{f1:.3f}" for label, f1 in scores["f1"].items()}
    return _table(rows | ({"ROC-AUC": f"{scores['roc_auc']:.3f}"} if "roc_auc" in scores else {}))


def summary(scores: dict[str, Any], workdir: Path) -> str:
    folds = f" over {len(scores['folds'])} folds" if len(scores["folds"]) > 1 else ""
    data = scores["dataset"] + " (synthetic)" * scores["synthetic"]
    heading = f"{scores['model']} on {data}, {scores['split']} split, {scores['threads']:,} test threads{folds}:"
    return "\n".join([heading, *score_lines(scores), f"Scores, predictions and checkpoints are in {workdir}"])


def description(about: dict[str, Any]) -> str:
    """What `data.describe` found."""
    counts = {name.replace("_", " "): f"{value:,.0f}" for name, value in about.items() if type(value) in (int, float)}
    lines = [about["name"] + " (synthetic)" * about["synthetic"], *_table(counts)]
    headings = {"labels": "Labels", "splits": "Official parts", "inputs": "Threads that hold", "repairs": "Repairs"}
    for key, heading in headings.items():
        if about[key]:
            lines += [heading, *_table({name: f"{count:,}" for name, count in about[key].items()})]
    return "\n".join(lines)
