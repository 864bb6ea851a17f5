"""Faults under steady load with known answers. docs/faults.md tells the method.

`rig` runs the services, and `pools`, `nodes` and the simulator are the load. `plan` orders the
`faults` and `messages`, and `run` injects them. `tap` and `vitals` record what happens. `judge`
applies the checks of `points` (with its `oracle`), `slurm_points`, `delivery` and `recovery`.
"""
