"""A job of known load: python3 load.py ACCOUNT RUN...

A RUN is SHARE:MIB:SECONDS:EXIT, and each start of the job takes the next one. It holds MIB of
memory and uses SHARE of a core, or as much of that as the machine gives. It ends after SECONDS, or
without them when the file `stop` appears. Each second it logs the time, its CPU seconds and its
resident bytes.
"""

import os
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).parent


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def process_start():
    """When the process was made, which on a busy machine is well before its first line runs."""
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def main(account, *runs):
    number = len(list(FOLDER.glob(f"{account}.*.load")))
    share, mib, seconds, exit_code = map(float, runs[min(number, len(runs) - 1)].split(":"))
    start = process_start()
    with open(FOLDER / f"{account}.{number}.load", "w", buffering=1) as log:

        def note():
            log.write(f"{time.time():.2f} {time.process_time():.3f} {resident_bytes()}\n")

        log.write(f"{start:.2f} 0 0\n")
        _held = b"x" * (int(mib) << 20)
        while time.time() < start + seconds if seconds else not (FOLDER / "stop").exists():
            note()
            until = time.time() + 1
            while time.time() < until and time.process_time() < share * (until - start):
                sum(range(5000))
            time.sleep(max(0, until - time.time()))
        note()
    return int(exit_code)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
