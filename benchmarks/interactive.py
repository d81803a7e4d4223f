"""Times the REPL's first prompt and its answers, through a pseudo-terminal: python benchmarks/interactive.py"""

import argparse
import os
import statistics
import sys
import tempfile
import time

import pexpect
from tables import publish, table

ENTRIES = {
    "1 + 2": "int32<> = 3",
    "x = range(1000) * 0.5": "x float32<1000> =",
    "x.sum()": "= 249750.0",
    "grad[func(y) { emit y * y + y }](1.0)": "float32<> = 3.0",
}
"""Each entry, and a part of its answer."""
THINKING_SECONDS = 2
"""A person's time to type the first entry, in which the REPL imports the compiler."""


def wait_for(repl, text):
    """Act as a terminal, which answers when asked where its cursor is, until the text appears."""
    while repl.expect_exact([text, "\x1b[6n"], timeout=60):
        repl.send("\x1b[1;1R")


def session(words, thinking):
    """Seconds to the prompt, and from each Enter to its answer."""
    with tempfile.TemporaryDirectory() as folder:
        environment = dict(os.environ, TERM="xterm", XDG_STATE_HOME=folder)
        start = time.perf_counter()
        repl = pexpect.spawn(sys.executable, ["-m", "tensorlang", *words], env=environment, encoding="utf-8")
        repl.delaybeforesend = repl.delayafterread = None
        wait_for(repl, ">>>")
        seconds = [time.perf_counter() - start]
        time.sleep(thinking)
        for entry, answer in ENTRIES.items():
            start = time.perf_counter()
            repl.send(entry + "\r")
            wait_for(repl, answer)
            seconds.append(time.perf_counter() - start)
            wait_for(repl, ">>>")
        repl.close(force=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds

    def medians(words, thinking):
        return [1000 * statistics.median(x) for x in zip(*(session(words, thinking) for _ in range(rounds)))]

    prompt, *answers = medians([], THINKING_SECONDS)
    named_prompt, hurried, *_ = medians(["repl"], 0)
    rows = {
        "the prompt of `tensorlang`": prompt,
        "the prompt of `tensorlang repl`": named_prompt,
        **{f"`{entry}`": answer for entry, answer in zip(ENTRIES, answers)},
        "`1 + 2`, sent as the prompt appears": hurried,
    }
    print(text := table(["", "median, ms"], [[name, f"{milliseconds:.0f}"] for name, milliseconds in rows.items()]))
    if rounds == parser.get_default("rounds"):
        publish("repl.md", "interactive", text)


if __name__ == "__main__":
    main()
