"""The account of a job that has no AcctGroup."""

from collections.abc import Mapping


def group_account(accounting_group: str | None, owner: str | None) -> str:
    """AccountingGroup without its domain and its user; empty if there is none."""
    group = (accounting_group or "").partition("@")[0]
    if owner and group.endswith(f".{owner}"):
        return group[: -len(owner) - 1]
    return group.rsplit(".", 1)[0]


def queue_account(pilot_queue: str | None, accounts: Mapping[str, str]) -> str:
    """By the pilot queue's name without its gatekeeper."""
    queue = (pilot_queue or "").partition("-")[0]
    return accounts.get(queue) or (f"group_UNKNOWN-APF-QUEUE-{queue}" if queue else "group_NONE")
