"""Who runs what, and when, in the made-up clusters."""

import zlib
from typing import NamedTuple


class Habit(NamedTuple):
    """How one made-up user's jobs behave."""

    owner: str
    account: str
    cores: int
    # The share of its cores, and of its memory, that a job uses.
    efficiency: float
    memory_share: float
    gpus: int = 0


HABITS = (
    Habit("simulation", "group_physics.prod", 8, 0.94, 0.8),
    Habit("reco", "group_physics.prod", 4, 0.81, 0.9),
    Habit("analysis", "group_physics.user", 1, 0.62, 0.4),
    Habit("genomes", "group_biology", 8, 0.13, 0.1),
    Habit("folding", "group_biology", 2, 0.97, 0.6),
    Habit("training", "group_ml", 4, 0.35, 0.7, gpus=1),
)
MIB_PER_CORE = 2048


class Run(NamedTuple):
    number: int
    habit: Habit
    start: int
    end: int
    efficiency: float


def chance(*seed: object) -> float:
    """A number in [0, 1) that depends only on the seed."""
    # A second round, because a checksum alone keeps the pattern of similar seeds.
    return zlib.crc32(str(zlib.crc32(repr(seed).encode())).encode()) / 2**32


def run_at(seat: int, now: float) -> Run | None:
    """The job in one place of the cluster; None while that place is free."""
    length = 120 + int(1680 * chance("length", seat))
    turn = int(now + 37 * seat) // length
    if chance("free", seat, turn) < 0.12:
        return None
    habit = HABITS[int(len(HABITS) * chance("habit", seat, turn))]
    start = turn * length - 37 * seat
    efficiency = min(habit.efficiency * (0.9 + 0.2 * chance("luck", seat, turn)), 1)
    return Run(seat * 1000 + turn % 1000, habit, start, start + length, efficiency)
