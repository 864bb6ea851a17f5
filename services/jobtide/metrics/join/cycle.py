"""The entry point of the join, which runs each scheduler's join on one cycle."""

from jobtide.metrics.join.condor import join_condor
from jobtide.metrics.join.observed import Joined, Observed
from jobtide.metrics.join.slurm import join_slurm
from jobtide.metrics.rules import Rules


def join(observed: Observed, rules: Rules) -> Joined:
    """Join one cycle's observations, of one partition or of all."""
    joined = Joined()
    join_condor(observed, rules, joined)
    # The old script knew no Slurm, so Slurm always follows the default rules.
    join_slurm(observed, Rules(rules.settings), joined)
    return joined
