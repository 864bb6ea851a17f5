"""`jobtide report` on files of 100,000 and 1,000,000 jobs of 200 users."""

import json

from jobtide.sources.simulator.history import finished_ad
from tests.benchmarks import finish, measured, report
from tests.servers import scratch
from tests.support import JOBTIDE
from tests.support.ads import NOW


def write_history(path, count):
    with path.open("w") as file:
        for number in range(count):
            ad = finished_ad("ap1.example.org", number, NOW - number * 600_000 // count)
            ad["User"] = f"user{number % 200}@example.org"
            if number % 10 == 0:  # left out of the ratio, and so a candidate to be named
                ad["CumulativeRemoteUserCpu"] *= 100
            file.write((",\n" if number else "[\n") + json.dumps(ad, indent=1))
        file.write("\n]\n")


if __name__ == "__main__":
    results = []
    for count in (100_000, 1_000_000):
        with scratch() as folder:
            write_history(folder / "history.json", count)
            source = ["--history", folder / "history.json", "--now", NOW]
            seconds, megabytes = measured(JOBTIDE, "report", *source, "--out", folder)
            assert json.loads((folder / "summary.json").read_text())["jobs"] == count
        report(f"{count:,} jobs: CPU", seconds, "s")
        report("  peak memory", megabytes, "MB", at_most=1000)
        results.append((seconds, megabytes))
    report(
        "growth in CPU time for 10 times the jobs", results[1][0] / results[0][0], "×", at_most=10
    )
    report("growth in memory", results[1][1] / results[0][1], "×", at_most=10)
    finish()
