from tests.support.ads import NOW, Cluster, P, job, settings, slot
from tests.support.model import Model


def pool(*cores):
    return Cluster(
        [slot(n, Cpus=count) for n, count in enumerate(cores)],
        [job(n, RemoteHost=f"slot1@wn{n}") for n in range(len(cores))],
    )


def host_cores(model, cycle):
    return {
        path.split(".")[-2]: value
        for path, value in model.values(cycle).items()
        if path.startswith(f"{P}.host.") and path.endswith(".cores")
    }


def test_a_host_that_is_folded_into_other_gets_no_zero_and_other_gets_one_when_it_ends():
    model = Model(settings(metrics={"max_series": 12}))
    for number, cores in enumerate([(2, 3), (2, 3, 4), (2,)]):
        model.cycle(pool(*cores), NOW + 60 * number)
    assert host_cores(model, NOW + 60) == {"wn1": 3, "wn2": 4, "_other": 2}
    assert host_cores(model, NOW + 120) == {"wn0": 2, "wn1": 0, "wn2": 0, "_other": 0}
