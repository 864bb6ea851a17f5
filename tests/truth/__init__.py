"""Real HTCondor pools with their default intervals and known loads: see docs/truth.md.

`run` records what happened, and the checks read only that recording. They use none of jobtide's
code, so that a wrong rule cannot agree with itself.
"""
