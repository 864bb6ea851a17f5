"""The series catalogue: every series and every kind of group, each declared once.

A series' path is PREFIX.SCHEDULER.SITE.POOL.KIND[.NAME].SERIES. All but its last part names a
group of series, such as those of one owner.

    job_series     the series of slots and running jobs
    status_series  the series of queues, shares, daemons and sources
    slurm_series   the series that only Slurm's controller gives
    kinds          the kinds of group
    entries        what an entry can say
    lookup         what the services ask, also about names that only a later release declares
    prometheus     the names and help texts for Prometheus

After a change, `make generated` rewrites the docs' tables and carbon's aggregation rules.
"""
