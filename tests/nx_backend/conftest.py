import networkx as nx
import pytest


@pytest.fixture(autouse=True)
def _no_note_on_the_cache():
    with nx.config(warnings_to_ignore={"cache"}):
        yield
