"""Docker Compose 2 or later, with none of the caller's variables."""

import json
import os
import subprocess
from functools import cache

from tests.servers import call, installed, need
from tests.support import ROOT


@cache
def _program():
    for command in (["docker", "compose"], ["docker-compose"]):
        try:
            if not call(*command, "version", "--short").startswith("1."):
                return command
        except (OSError, subprocess.CalledProcessError):
            continue
    # Debian 12 has only Compose 1, which cannot read the file.
    need("installing Compose", "micromamba")

    def install(folder):
        call(
            "micromamba",
            "create",
            "-y",
            "-p",
            folder / "env",
            "-c",
            "conda-forge",
            "docker-compose",
        )

    return [installed("compose", install) / "env/bin/docker-compose"]


def compose(*arguments, **variables):
    kept = {
        name: os.environ[name] for name in ("PATH", "HOME", "DOCKER_HOST") if name in os.environ
    }
    command = [*_program(), "--env-file", os.devnull, "--file", "docker-compose.yml", *arguments]
    variables = {"COMPOSE_PROFILES": "prometheus"} | variables
    try:
        return call(*command, cwd=ROOT, env=kept | variables, stdin=subprocess.DEVNULL, timeout=300)
    except subprocess.CalledProcessError as error:
        raise AssertionError(error.stdout + error.stderr) from None


def services(**variables):
    return json.loads(compose("config", "--format", "json", **variables))["services"]
