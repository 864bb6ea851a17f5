import pytest

from jobtide.producers.slurm_poller.run_ends import run_end
from jobtide.sources.slurm.records import EndedRun


@pytest.mark.parametrize(
    ("state", "in_sacct", "expected"),
    [
        ("COMPLETED", (0, 0), (0, None)),
        ("FAILED", (3, 0), (3, None)),
        ("CANCELLED", (0, 15), (None, 15)),
        ("OUT_OF_MEMORY", (0, 125), (None, None)),
        ("TIMEOUT", (0, 0), (None, None)),
        ("REQUEUED", (0, 0), (None, None)),
    ],
)
def test_a_run_that_slurm_ended_has_no_exit_code_of_0(state, in_sacct, expected):
    run = EndedRun(raw_id="7", display_id="7", state=state, start_epoch=1, end_epoch=2)
    run.exit_code, run.exit_signal = in_sacct
    end = run_end(run, "lab", "hpc")
    assert (end.exit_code, end.exit_signal) == expected
