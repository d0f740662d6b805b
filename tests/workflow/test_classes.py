import enum
import subprocess
import sys
from dataclasses import dataclass, field, make_dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Generic, NamedTuple, TypedDict, TypeVar

import msgpack
import pydantic
import pytest

from bsp_dask.errors import SnapshotError
from bsp_dask.workflow import (
    START,
    Command,
    InMemorySaver,
    MessagesState,
    ParquetSaver,
    StateGraph,
    interrupt,
)
from bsp_dask.workflow.checkpoint.codec import INSTANCE, Decoder, encode
from bsp_dask.workflow.state.classes import Classes
from tests.workflow.support import THREAD, mapping

T = TypeVar("T")
MADE = []


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    left: Any
    right: Any = 0


@dataclass(frozen=True, slots=True)
class Point:
    x: int


@dataclass
class Job(Generic[T]):
    size: T

    def __post_init__(self):
        MADE.append(self)
        self.size, self.extra = self.size + 1, "not a field"

    @cached_property
    def handle(self):
        return object()


class Box(pydantic.BaseModel, Generic[T], extra="allow"):
    item: T = pydantic.Field(alias="Item")
    unset: int = 1
    _private: int = 2


def decode(data, *declared):
    return Decoder(Classes(declared), {}).decode(data)


def stored(module, name, family="dataclass"):
    instance = msgpack.packb([family, module, name, {}, True])
    return msgpack.packb(msgpack.ExtType(INSTANCE, instance))


def test_instances_come_back_equal_and_no_constructor_runs():
    job, box = Job[int](1), Box[Any](Item=Point(1), more={Access.READ: Pair(1)})
    box._private = job.handle and 3
    values = [job, box, Access.READ | Access.WRITE, pydantic.RootModel[list[int]]([1]), {Point(2)}]
    made = len(MADE)
    again = decode(encode(values, "it"))
    assert again == values
    assert repr(again) == repr(values)
    assert len(MADE) == made
    assert (again[0].extra, again[1]._private) == ("not a field", 3)
    assert again[1].model_fields_set == {"item", "more"}


@pytest.mark.parametrize(
    "define",
    [
        lambda **new: make_dataclass("Row", [("x", int), *((k, int, v) for k, v in new.items())]),
        lambda **new: pydantic.create_model("Row", x=int, **{k: (int, v) for k, v in new.items()}),
    ],
    ids=["dataclass", "model"],
)
def test_a_new_field_needs_a_default(define):
    data = encode((old := define())(x=1), "it")
    declare = pydantic.Field if issubclass(old, pydantic.BaseModel) else field
    new = define(y=declare(default_factory=int))
    assert decode(data, new) == new(x=1, y=0)
    with pytest.raises(SnapshotError, match=r"Row has changed.*'y'.*default"):
        decode(data, define(y=declare()))
    with pytest.raises(SnapshotError, match="several classes"):
        decode(data, old, new)


def test_a_new_private_attribute_takes_its_default():
    class New(pydantic.BaseModel):
        _count: int = 3
        _seen: list = pydantic.PrivateAttr(default_factory=list)
        _unset: int

    New.__qualname__ = "Row"
    assert decode(encode(pydantic.create_model("Row")(), "it"), New) == New()


def test_an_excluded_field_is_not_stored():
    login = pydantic.create_model("Login", key=(str, pydantic.Field("", exclude=True)))
    assert b"secret" not in (data := encode(login(key="secret"), "it"))
    assert decode(data, login) == login()
    login = pydantic.create_model("Login", key=(str, pydantic.Field(exclude=True)))
    with pytest.raises(SnapshotError, match=r"Login\.key.*default"):
        encode(login(key="secret"), "it")


def test_a_member_that_could_not_be_found_again_is_refused():
    class Open(enum.Enum):
        KNOWN = 1

        @classmethod
        def _missing_(cls, value):
            member = object.__new__(cls)
            member._name_, member._value_ = "OTHER", value
            return member

    with pytest.raises(SnapshotError, match=r"OTHER.*not a member"):
        encode(Open(2), "it")


def test_a_redefined_global_is_the_class_that_nodes_see(monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook", notebook := ModuleType("notebook"))
    old, notebook.Color = (enum.Enum("Color", "RED", module="notebook") for _ in range(2))
    assert decode(encode(notebook.Color.RED, "it"), old) is notebook.Color.RED
    assert decode(encode(old.RED, "it"), old) is old.RED


def test_a_stored_name_imports_nothing_and_calls_nothing(monkeypatch):
    asked = []
    monkeypatch.setitem(sys.modules, "lazy", lazy := ModuleType("lazy"))
    lazy.__getattr__ = asked.append
    lazy.function = lambda: asked.append("called")
    for module, name in [("this", "s"), ("lazy", "Thing"), ("lazy", "function")]:
        with pytest.raises(SnapshotError, match=f"{module}.{name}.*not loaded"):
            decode(stored(module, name))
    for family in ("dataclass", None):
        with pytest.raises(SnapshotError, match="it is no"):
            decode(stored("builtins", "module", family))
    assert not asked
    assert "this" not in sys.modules


def test_each_workflow_gets_its_own_local_classes_back(scheduler):
    saver = InMemorySaver()

    def build():
        declared, enclosed = enum.Enum("Declared", "A"), enum.Enum("Enclosed", "A")
        inner = StateGraph(TypedDict("State", {"mine": list[declared] | None, "out": Any}))
        inner.add_node("write", lambda _: {"mine": [Pair(*kinds[0].A.name)], "out": enclosed.A})
        inner.add_node("ask", lambda s: {"out": [s["out"], interrupt("?")]})
        kinds = [declared]
        inner.add_edge(START, "write").add_edge("write", "ask")
        return mapping(inner.compile()).compile(saver), declared, enclosed

    apps = [build() for _ in range(3)]
    apps[0][0].invoke({"items": [{}]}, THREAD)
    app, declared, enclosed = apps[1]
    assert app.invoke(Command(resume=declared.A), THREAD)["out"] == [enclosed.A, declared.A]
    app, declared, enclosed = apps[2]
    assert app.get_state(THREAD).values["out"] == [enclosed.A, declared.A]
    assert apps[1][0].get_state(THREAD).values["out"] != [enclosed.A, declared.A]


def test_an_instance_from_a_worker_leaves_its_class_as_it_was(client):
    @dataclass
    class Local:
        def thread(self):
            return THREAD

    (result,) = mapping(lambda _: {"out": [Local()]}).compile().invoke({"items": [0]})["out"]
    assert type(result) is Local
    assert result.thread() is THREAD


SCRIPT = """
import enum, sys
from dataclasses import dataclass
from bsp_dask.workflow import *

class Size(enum.Enum):
    BIG = 1

@dataclass
class Order:
    size: Size = Size.BIG

def build(folder):
    graph = StateGraph(Order).add_node("ask", lambda order: interrupt(order) and order)
    return graph.add_edge(START, "ask").compile(ParquetSaver(folder))

if __name__ == "__main__":
    build(sys.argv[1]).invoke(Order(), {"configurable": {"thread_id": "t"}})
    assert not {"pydantic", "langchain_core"} & set(sys.modules)
    chat = StateGraph(MessagesState).add_node("n", print).add_edge(START, "n")
    chat = chat.compile(ParquetSaver(sys.argv[1] + "/chat"))
    print(chat.get_state({"configurable": {"thread_id": "t"}}).values["messages"][0].type)
"""


def test_classes_cross_between_processes(tmp_path):
    chat = StateGraph(MessagesState).add_node("n", lambda _: None).add_edge(START, "n")
    chat.compile(ParquetSaver(tmp_path / "chat")).invoke({"messages": ("ai", "hi")}, THREAD)
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path]).strip() == b"ai"

    with pytest.raises(SnapshotError, match=r"__main__\.Size.*not loaded"):
        mapping(print).compile(ParquetSaver(tmp_path)).get_state(THREAD)
    exec(SCRIPT, imported := {"__name__": "orders"})
    result = imported["build"](tmp_path).invoke(Command(resume=True), THREAD)
    assert result == {"size": imported["Size"].BIG}
