"""Times every library function and its gradient beside NumPy and PyTorch, then the commands and Python entries.

python benchmarks/library.py [--only REGEX] [--all] [--json PATH]. Every contender has its default, a thread a core.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from library_cases import OURS, agree, arrays, cases
from library_entries import entries
from library_rows import ROWS, uncovered
from tables import publish, table

PAGE = Path(__file__).parents[1] / "docs" / "library.md"
ROWS_AT_ONCE = 8
"""Each contender times this many rows in its turn. More would hold too much memory."""
SETTLING_SECONDS = 0.12
"""Between turns, for the last contender's threads to stop spinning."""
QUICK, CAREFUL = 0.003, 0.015
"""The seconds in a sample at first, and for a case that then seems slow."""


def seconds_a_call(call, sample, repeats):
    """The best of some samples. A call that takes many samples' time is made only once."""
    best, count = float("inf"), 1
    for _ in range(repeats):
        start = time.perf_counter()
        for _ in range(count):
            call()
        best = min(best, (time.perf_counter() - start) / count)
        count = max(1, int(sample / best))
        if best > 0.25:
            break
    return best


def in_turns(batch, seconds, sample, repeats):
    """Lower the `seconds` of each case and contender to what is measured now."""
    for name in (OURS, "NumPy", "PyTorch") if batch else ():
        time.sleep(SETTLING_SECONDS)
        for case in (case for case in batch if name in case.calls):
            found = seconds.setdefault(case.label, {})
            found[name] = min(found.get(name, float("inf")), seconds_a_call(case.calls[name], sample, repeats))


def fastest_peer(found):
    return min(found.keys() - {OURS}, key=found.get, default=None)


def ratio(found):
    return found[fastest_peer(found)] / found[OURS]


def disagreements(case):
    results = {name: arrays(call()) for name, call in case.calls.items()}
    ours = results.pop(OURS)
    return [f"{case.label}: {name} disagrees" for name, theirs in results.items() if not agree(case, ours, theirs)]


def time_library(rows, repeats):
    seconds, wrong = {}, []
    for start in range(0, len(rows), ROWS_AT_ONCE):
        print(f"\r{start} of {len(rows)} rows", end="", file=sys.stderr)
        batch = [case for row in rows[start : start + ROWS_AT_ONCE] for case in cases(row)]
        wrong += [text for case in batch for text in disagreements(case)]
        in_turns(batch, seconds, QUICK, repeats)
        if repeats > 1:
            in_turns([case for case in batch if 0.3 < ratio(seconds[case.label]) < 0.9], seconds, CAREFUL, repeats)
    print(file=sys.stderr)
    return seconds, wrong


def time_entries(pattern, repeats):
    def warm(call):
        call()
        return seconds_a_call(call, CAREFUL, repeats)

    with tempfile.TemporaryDirectory() as folder:
        return {
            label: {OURS: warm(ours)} | ({peer[0]: warm(peer[1])} if peer else {})
            for label, (ours, *peer) in entries(Path(folder)).items()
            if re.search(pattern, label)
        }


def report(seconds):
    def cells(found):
        peer = fastest_peer(found)
        return [peer, f"{found[peer] * 1e6:,.2f}", f"{ratio(found):.2f}x"] if peer else ["", "", ""]

    rows = [[label, f"{found[OURS] * 1e6:,.2f}", *cells(found)] for label, found in seconds]
    return table(["case", "Tensorlang, µs", "fastest peer", "peer, µs", "ratio"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the expressions and entries to time")
    parser.add_argument("--all", action="store_true", help="print every case, not only those under 0.8x")
    parser.add_argument("--json", type=Path, metavar="PATH", help="write the seconds of every case")
    parser.add_argument("--repeats", type=int, default=4, help="samples, of which the first is a single call")
    options = parser.parse_args()
    if missing := uncovered(PAGE.read_text("utf-8")):
        sys.exit(f"library_rows.py has no row and no reason for: {', '.join(missing)}")

    rows = [row for row in ROWS if re.search(options.only, f"{row.setup} {row.text}".strip())]
    library, wrong = time_library(rows, options.repeats)
    texts = {}
    if library:
        ranked = sorted(library.items(), key=lambda item: ratio(item[1]))
        slow = [item for item in ranked if ratio(item[1]) < 0.8]
        mean = geometric_mean(map(ratio, library.values()))
        texts["library"] = (
            f"Over {len(library):,} cases, the geometric mean is {mean:.2f}x the faster peer. "
            f"{len(slow)} are under 0.8x:\n\n{report(ranked if options.all else slow)}"
        )
    if interface := time_entries(options.only, options.repeats):
        texts["entries"] = report(interface.items())
    for name, text in texts.items():
        print(text, end="\n\n")
        if not sys.argv[1:]:
            publish("performance.md", name, text)
    if options.json:
        options.json.write_text(json.dumps({"library": library, "entries": interface}, indent=1))
    if wrong:
        sys.exit("\n".join(wrong))


if __name__ == "__main__":
    main()
