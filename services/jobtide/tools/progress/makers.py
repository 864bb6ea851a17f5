"""What a task's DAGMan job or factory says about its state and its number of jobs."""

from collections.abc import Sequence

from msgspec import Struct

from jobtide.events import TaskMeta
from jobtide.tools.progress.latest import FINAL_STATES

_OPEN_FACTORY_STATES = ("open", "paused")


class TaskExtent(Struct, frozen=True):
    """How much of a task there is, beyond the jobs that have had an event."""

    # That of its DAGMan job, else of its factory. None for a task that has neither.
    state: str | None
    # 0 if nothing declares it.
    declared_jobs: int
    # False while more jobs can come, and for a DAG that stopped before it had submitted them all.
    is_total_known: bool


def extent_of(metas: Sequence[TaskMeta]) -> TaskExtent:
    declared_jobs = next((meta.jobs for meta in metas if meta.jobs), 0)
    ordered = sorted((meta for meta in metas if meta.task_state), key=_order)
    latest = list({meta.cluster: meta for meta in ordered}.values())
    factories = [meta for meta in latest if meta.task_state in (*_OPEN_FACTORY_STATES, "closed")]
    managers = [meta for meta in latest if meta not in factories]
    open_factories = [meta for meta in factories if meta.task_state != "closed"]
    if managers:
        # Several share a task only if their user named it. A later one is a rescue DAG.
        active = [meta for meta in managers if meta.task_state not in FINAL_STATES]
        state = (active or managers)[-1].task_state
        return TaskExtent(state, declared_jobs, is_total_known=state == "completed")
    if open_factories:
        return TaskExtent(open_factories[-1].task_state, declared_jobs, declared_jobs > 0)
    if factories:
        # A factory that was removed made fewer jobs than it declared.
        return TaskExtent("closed", factories[-1].jobs or 0, is_total_known=True)
    return TaskExtent(None, declared_jobs, is_total_known=True)


def _order(meta: TaskMeta) -> tuple[object, ...]:
    """An end comes last, because two logs of one cluster may count its states differently."""
    has_ended = meta.task_state in FINAL_STATES or meta.task_state == "closed"
    return meta.cluster or 0, has_ended, meta.sequence or 0, meta.id
