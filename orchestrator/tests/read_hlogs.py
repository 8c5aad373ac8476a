"""Reads a result folder's logs with HdrHistogram's own reader, and compares them with its summary.

Usage: read_hlogs.py FOLDER
"""

import json
import math
import sys
from pathlib import Path

from hdrh.histogram import HdrHistogram  # type: ignore[import-untyped]
from hdrh.log import HistogramLogReader  # type: ignore[import-untyped]

HOUR_NS = 3600 * 10**9


def figures(log: Path, tag: str) -> dict[str, float]:
    """The figures of all of a tag's intervals together, under the summary's names."""
    total = HdrHistogram(1, HOUR_NS, 4)
    reader = HistogramLogReader(str(log), total)
    while interval := reader.get_next_interval_histogram():
        if interval.get_tag() == tag:
            total.add(interval)
    return {
        "count": total.get_total_count(),
        "p50_ms": total.get_value_at_percentile(50) / 1e6,
        "max_ms": total.get_max_value() / 1e6,
    }


def main(folder: Path) -> None:
    (cell,) = json.loads((folder / "summary.json").read_text())["cells"]
    for log, tag, quoted in [
        ("latency.hlog", "write", cell["write"]),
        ("latency.hlog", "read", cell["read"]),
        ("failover.hlog", "outage", cell["failover"]["outage"]),
    ]:
        for name, value in figures(folder / cell["dir"] / log, tag).items():
            if not math.isclose(value, quoted[name]):
                sys.exit(f"{log}: {tag} {name} is {value}, but {quoted[name]} in the summary")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
