"""Run NetworkX's own tests through the backend, and count those that ran on our code.

    python -m tests.nx_backend.networkx_suite [pytest options] [modules of NetworkX's tests]

A test counts if it passed and one of our functions answered it, with a value or with an exception.
NetworkX answers the calls that we decline, and those of other functions.
"""

import os
import sys
from collections import Counter
from functools import wraps

import pytest

MODULES = """
    centrality.tests.test_betweenness_centrality centrality.tests.test_closeness_centrality
    centrality.tests.test_degree_centrality centrality.tests.test_eigenvector_centrality
    centrality.tests.test_harmonic_centrality centrality.tests.test_katz_centrality
    community.tests.test_leiden community.tests.test_quality components.tests.test_connected
    components.tests.test_strongly_connected components.tests.test_weakly_connected
    link_analysis.tests.test_hits link_analysis.tests.test_pagerank
    shortest_paths.tests.test_generic shortest_paths.tests.test_unweighted
    shortest_paths.tests.test_weighted tests.test_bridges tests.test_cluster tests.test_core
    tests.test_dag tests.test_link_prediction
"""


class Count:
    def __init__(self, backend, names):
        self.names, self.answered, self.by_function, self.tests = names, set(), Counter(), 0
        for name in names:
            setattr(backend, name, self.counted(name, getattr(backend, name)))

    def counted(self, name, function):
        @wraps(function)
        def call(*args, **kwargs):
            try:
                return function(*args, **kwargs)
            finally:
                if not isinstance(sys.exception(), NotImplementedError):
                    self.answered.add(name)

        return call

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed and not hasattr(report, "wasxfail"):
            self.tests += bool(self.answered)
            self.by_function.update(self.answered)
        self.answered.clear()

    def pytest_terminal_summary(self, terminalreporter):
        for name in self.names:
            terminalreporter.line(f"{self.by_function[name]:4} {name}")
        terminalreporter.line(f"{self.tests} tests passed on bsp_dask")


def main(arguments):
    os.environ |= {"NETWORKX_TEST_BACKEND": "bsp_dask", "NETWORKX_FALLBACK_TO_NX": "True"}
    from bsp_dask.nx_backend import FUNCTIONS
    from bsp_dask.nx_backend.interface import backend

    if not any(argument.startswith("networkx") for argument in arguments):
        arguments = [*arguments, *(f"networkx.algorithms.{name}" for name in MODULES.split())]
    # Without a config file, pytest uses neither this project's options nor its fixtures.
    options = [
        "-q",
        "-c",
        os.devnull,
        "-p",
        "no:cacheprovider",
        "--noconftest",
        "-p",
        "networkx.conftest",
    ]
    return pytest.main([*options, "--pyargs", *arguments], [Count(backend, FUNCTIONS.split())])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
