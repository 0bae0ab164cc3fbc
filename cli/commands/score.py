"""`meritnet score`: prediction files as one round, with no broker."""

from pathlib import Path
from typing import Any

from meritnet.cli.comparison_tables import comparison_tables, heading
from meritnet.cli.output import print_json
from meritnet.cli.route_tables import curve_table
from meritnet.coordinator import score
from meritnet.coordinator.scoring.joint.curve import Curve
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.records.result import Result


def run_score(
    truth: Path, predictions: list[Path], keys: dict[str, Any], consensus: Path | None, as_json: bool
) -> bool:
    """Whether every file could be scored."""
    result = Result.parse(record := score(truth, predictions, consensus=consensus, **keys))
    if as_json:
        print_json(result.to_record())
    else:
        in_time = bool(keys.get("time") and not keys.get("cluster"))
        print("\n".join([heading(result, keys.get("transform")), *comparison_tables(result, in_time)]))
        if "routes" in record:
            curve = Curve.model_validate({name: record[name] for name in Curve.model_fields})
            metric = KINDS[result.kind]().metrics.row_metric
            print("\n".join(["", *curve_table(curve, metric, {}, keys.get("budget_per_row"))]))
    return all(line.status == "scored" for line in result.nodes)
