"""Comparing a state machine's docstring with its table."""

import re


def documented(states):
    """The lines `STATE --TRIGGER--> STATE` of an enum's docstring."""
    return set(re.findall(r"(\w+) --(\w+)--> (\w+)", states.__doc__))


def declared(table):
    return {(state.name, trigger.name, to.name) for (state, trigger), to in table.items()}
