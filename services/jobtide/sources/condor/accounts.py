"""The rules that find the account of a job without an AcctGroup attribute."""

from collections.abc import Mapping


def group_account(accounting_group: str | None, owner: str | None) -> str:
    """The group in an AccountingGroup of the form GROUP.USER@DOMAIN. It may be empty."""
    group = (accounting_group or "").partition("@")[0]
    if owner and group.endswith(f".{owner}"):
        return group[: -len(owner) - 1]
    return group.rsplit(".", 1)[0]


def queue_account(pilot_queue: str | None, accounts: Mapping[str, str]) -> str:
    """The account that `accounts` gives a pilot queue named QUEUE-GATEKEEPER, or a placeholder."""
    queue = (pilot_queue or "").partition("-")[0]
    if account := accounts.get(queue):
        return account
    return f"group_UNKNOWN-APF-QUEUE-{queue}" if queue else "group_NONE"
