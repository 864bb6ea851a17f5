"""What `jobtide job` does: find the jobs that an id stands for, and describe them."""

from jobtide.runtime.settings import Settings
from jobtide.tools.job.lookup import find_job_events, find_task_events
from jobtide.tools.job.output import summaries_as_table, summary_as_json, summary_as_text
from jobtide.tools.job.summary import summarise_job
from jobtide.tools.slurm_ids import ids_on_bus, is_display_id, is_whole_array


def describe_job(settings: Settings, job_id: str, as_json: bool, now: float) -> str:
    """One job in full, or a line for each task of an array. Raises as `find_job_events`."""
    if is_display_id(job_id):
        found = find_task_events(settings, ids_on_bus(settings, job_id, now))
    else:
        found = [find_job_events(settings, job_id)]
    summaries = [summarise_job(events, now, settings.interval, settings) for events in found]
    if as_json:
        return "\n".join(map(summary_as_json, summaries))
    return (
        summaries_as_table(summaries) if is_whole_array(job_id) else summary_as_text(summaries[0])
    )
