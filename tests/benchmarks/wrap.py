"""How much later a wrapped command ends than a bare one, when reporting goes wrong."""

import os
import socket
import subprocess
import time

from tests.benchmarks import finish, report
from tests.servers import scratch
from tests.support import JOBTIDE, free_port


def seconds(*command):
    began = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began


if __name__ == "__main__":
    with scratch() as folder, socket.create_server(("127.0.0.1", 0)) as mute:
        os.mkfifo(folder / "pipe")
        cases = {
            "writing to a file": ["--events", folder / "events"],
            "Kafka refuses connections": ["--kafka", f"127.0.0.1:{free_port()}"],
            "Kafka never answers": ["--kafka", f"127.0.0.1:{mute.getsockname()[1]}"],
            "the settings file hangs": ["--config", folder / "pipe"],
        }
        for what, options in cases.items():
            slowest = max(seconds(JOBTIDE, "wrap", *options, "--", "true") for _ in range(3))
            report(f"delay, {what}", slowest - seconds("true"), "s", at_most=3)
    finish()
