"""Faults under steady load with known answers. docs/faults.md tells the method.

`rig` runs the services, `pools` and `nodes` are the load, and `faults` breaks things. `tap` and
`vitals` record what happens, and `points`, `slurm_points` and `delivery` judge it.
"""
