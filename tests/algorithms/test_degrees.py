from hypothesis import given

import bsp_dask as bsp
from tests.algorithms.support import assert_resumes, cases, random_case, real, values


@given(cases())
def test_agrees_with_networkx(case):
    twin = case.twin
    assert bsp.degrees(case.graph).compute().to_dict() == {
        name: dict(getattr(twin, name if case.directed else "degree"))
        for name in ("in_degree", "out_degree", "degree")
    }


def test_resumes(scheduler):
    assert_resumes(bsp.degrees, random_case().graph)


def test_the_top_degree_of_a_collaboration_graph(shared):
    assert max(values(bsp.degrees(real(shared, "ca-GrQc")), "degree").values()) == 81
