"""HTCondor's ads, from a pool or from files, behind the protocols in `interface`."""
