"""How snapshot stands against its peers."""

from bench import names
from bench.results import Results, ratio


def against_peers(results: Results, line: str) -> dict[str, dict[str, float]]:
    """By peer and workload, the peer's figure over ours. Above 1, snapshot is better.

    A line is judged by the first of its metrics.
    """
    ratios: dict[str, dict[str, float]] = {}
    for workload, measurement in results.lines.get(line, {}).items():
        samples = next(iter(measurement.values()))
        for peer in names.PEERS:
            if peer in samples:
                ratios.setdefault(peer, {})[workload] = ratio(samples[peer], samples[names.OURS])
    return ratios
