import pytest

from jobtide.sources.slurm.hostlists import MAX_NODES, expand


@pytest.mark.parametrize(
    ("node_list", "names"),
    [
        (None, ""),
        ("node01", "node01"),
        ("node[08-10,7],gpu1", "node08 node09 node10 node7 gpu1"),
        ("n[9-11]", "n9 n10 n11"),
        ("r[1-2]n[01-02]-ib", "r1n01-ib r1n02-ib r2n01-ib r2n02-ib"),
        ("a[x],b[1-", "a[x] b[1-"),
    ],
)
def test_a_list_gives_its_names_in_order(node_list, names):
    assert expand(node_list) == names.split()


def test_a_huge_range_is_cut_at_the_bound():
    names = expand("r[1-999999999999]n[1-999999999999]")
    assert (len(names), names[0], names[-1]) == (MAX_NODES, "r1n1", f"r1n{MAX_NODES}")
