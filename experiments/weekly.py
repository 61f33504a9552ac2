"""The weekly routine on each of PHEME's five large events in turn, as a Markdown table. It resumes.

A model of the other events picks threads of the new one, which are given their published labels in the sheet. The
corrected model is scored on the event's remaining threads, beside the uncorrected one on the same threads.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import tyro
from sklearn.metrics import f1_score

import pesto_jax
from pesto_jax import Detector, Threads, runtime

EVENTS = "charliehebdo", "ferguson", "germanwings-crash", "ottawashooting", "sydneysiege"
SEED = 11
ROUTINES = {"50": (50,), "200 at once": (200,), "200 in four weeks": (50, 50, 50, 50)}


def main(workdir: Path = Path("runs/weekly"), events: tuple[str, ...] = EVENTS, epochs: int | None = None) -> None:
    """Trains what is missing, and prints the macro-F1 of each event and the means.

    Args:
        epochs: Of the five models of the other events, which take nearly all of the time.
    """
    runtime.configure()
    pheme, rows = pesto_jax.load_threads("pheme"), []
    for event in events:
        stored = workdir / event / "scores.json"
        if not stored.exists():
            is_new = (pheme.table["event"] == event).to_numpy()
            start = pesto_jax.train(pheme[~is_new], stored.parent / "start", split="none", seed=SEED, epochs=epochs)
            stored.write_text(json.dumps(measure(pheme[is_new], start.workdir)))
        rows += [{"event": event} | row for row in json.loads(stored.read_bytes())]
    table = pd.DataFrame(rows).set_index(["labels", "event"])
    print(f"| Labels | Event | {' | '.join(table.columns)} |\n{'|---' * (2 + len(table.columns))}|")
    for labels, part in table.groupby("labels", sort=False):
        for event, scores in [*part.droplevel("labels").iterrows(), ("mean", part.mean())]:
            print(f"| {labels} | {event} | {' | '.join(f'{score:.3f}' for score in scores)} |")


def measure(threads: Threads, start: Path) -> list[dict[str, str | float]]:
    known_labels, uncorrected = pd.Series(threads.labels, threads.ids), pesto_jax.load(start)
    before, rows = predicted(uncorrected, threads), []
    for name, weeks in ROUTINES.items():
        detector, sheets = uncorrected, []
        for count in weeks:
            sheet = detector.predict(threads, to_label=count)
            sheets.append(sheet.assign(label=known_labels[sheet["thread_id"]].to_numpy()))
            folder = start.parent / "+".join(str(len(each)) for each in sheets)
            detector = pesto_jax.train(sheets, folder, split="none", init_from=start).detector
        after, remains = predicted(detector, threads), ~known_labels.index.isin(pd.concat(sheets)["thread_id"])
        # The way of picking and the correction's prior were chosen on the threads whose ids have an even CRC-32.
        untuned = remains & np.array([zlib.crc32(each.encode()) % 2 == 1 for each in threads.ids])
        parts = {"Before": (before, remains), "After": (after, remains), "After, on the untuned half": (after, untuned)}
        scores = {
            title: f1_score(known_labels[kept], said[kept], average="macro") for title, (said, kept) in parts.items()
        }
        rows.append({"labels": name} | scores)
    return rows


def predicted(detector: Detector, threads: Threads) -> np.ndarray:
    return detector.predict(threads)["predicted"].to_numpy()


if __name__ == "__main__":
    tyro.cli(main, use_underscores=True)
