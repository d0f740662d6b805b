from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("tests.workflow.support")


@pytest.fixture(scope="module")
def langgraph():
    """LangGraph's names in one place, as `bsp_dask.workflow` has ours."""
    with pytest.MonkeyPatch.context() as patch:
        for prefix in ("LANGSMITH", "LANGCHAIN"):
            patch.setenv(f"{prefix}_TRACING", "false")
            patch.setenv(f"{prefix}_TRACING_V2", "false")
        from langgraph import config, errors, graph, runtime, types
        from langgraph.checkpoint.memory import InMemorySaver

        names = vars(errors) | vars(runtime) | vars(config) | vars(types) | vars(graph)
        savers = {"InMemorySaver": InMemorySaver, "ParquetSaver": lambda folder: InMemorySaver()}
        yield SimpleNamespace(**names | savers)
