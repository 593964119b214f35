"""The posterior of 50 mergers by chirp mass and Λ̃, beside that of ten times as many."""

import time
from typing import Any

import nsray
from nsray.io.observation_builder import build_observation


def run() -> dict[str, Any]:
    row: dict[str, Any] = {"peer": "500 mergers"}
    for count, key in ((1, "warm_up"), (50, "nsray"), (500, "peer")):
        source = {"kind": "merger", "count": count, "lambda_tilde_error": 30}
        rows = nsray.simulate(nsray.Campaign(sources=[source]), "FSU2R", seed=1)
        start = time.process_time()
        posterior = nsray.infer([build_observation(*item) for item in rows.items()], threads=1)
        row[f"{key}_seconds"] = time.process_time() - start
        row[f"{key}_evaluations"] = sum(
            result.evaluation_count for result in posterior.outcomes.values()
        )
    return row | {"ratio": row["peer_seconds"] / row["nsray_seconds"]}
