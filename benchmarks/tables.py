"""Measurements as Markdown tables."""

from pathlib import Path
from statistics import geometric_mean

DOCS = Path(__file__).parent.parent / "docs"


def table(columns, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


def publish(page, name, text):
    """Put a table between its markers in a page of the docs."""
    before, marker, rest = (DOCS / page).read_text("utf-8").partition(f"<!-- {name} -->\n")
    (DOCS / page).write_text(f"{before}{marker}{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")


def speeds(comparisons):
    rows, ratios = [], []
    for spec, (ours, peers) in comparisons.items():
        name = min(peers, key=lambda name: peers[name].step)
        ratios.append(peers[name].step / ours.step)
        rows.append([spec, f"{ours.step * 1e3:.3g}", name, f"{peers[name].step * 1e3:.3g}", f"{ratios[-1]:.2f}x"])
    rows.append(["**geometric mean**", "", "", "", f"**{geometric_mean(ratios):.2f}x**"])
    return table(["workload", "Tensorlang, ms", "fastest peer", "peer, ms", "ratio"], rows)
