"""A tool-calling agent with an approval, written for LangGraph, with only its imports changed."""

import json
import signal
import subprocess
import sys

THEIRS = """
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, MessagesState, StateGraph
from langgraph.types import Command, interrupt
def Saver(folder): return InMemorySaver()
"""
OURS = """
from bsp_dask.workflow import END, Command, MessagesState, StateGraph, interrupt
from bsp_dask.workflow import ParquetSaver as Saver
"""
PROGRAM = '''
import json, os, signal, sys
from pathlib import Path

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

here, driver = Path.cwd(), os.getpid()


def note(event):
    with open(here / "events", "a") as events:
        print(event, file=events)


@tool
def price(item: str) -> int:
    """Look up a price."""
    note("price")
    return 10 * len(item)


@tool
def pay(amount: int) -> str:
    """Pay, if a person agrees."""
    if not interrupt({"pay": amount}):
        return "declined"
    note("pay")
    return f"paid {amount}"


def reply(messages):
    last = messages[-1]
    if last.type == "human":
        return AIMessage("", tool_calls=[{"name": "price", "args": {"item": "tea"}, "id": "1"}])
    if last.name == "price":
        call = {"name": "pay", "args": {"amount": int(last.content)}, "id": "2"}
        return AIMessage("", tool_calls=[call])
    if (here / "kill").exists():
        (here / "kill").unlink()
        os.kill(driver, signal.SIGKILL)
    return AIMessage(f"I have {last.content}.")


def agent(state):
    model = GenericFakeChatModel(messages=iter([reply(state["messages"])]))
    return {"messages": [model.invoke(state["messages"])]}


def tools(state):
    calls = state["messages"][-1].tool_calls
    return {"messages": [{"price": price, "pay": pay}[c["name"]].invoke(c) for c in calls]}


graph = StateGraph(MessagesState).add_node(agent).add_node(tools).set_entry_point("agent")
graph.add_conditional_edges("agent", lambda s: "tools" if s["messages"][-1].tool_calls else END)
app = graph.add_edge("tools", "agent").compile(checkpointer=Saver(here / "threads"))
config = {"configurable": {"thread_id": "shopping"}}

if app.get_state(config).next:
    result = app.invoke(None, config)
else:
    (question,) = app.invoke({"messages": [("user", "Buy tea.")]}, config)["__interrupt__"]
    result = app.invoke(Command(resume=question.value == {"pay": 30}), config)
print(json.dumps([[type(m).__name__, m.model_dump(exclude={"id"})] for m in result["messages"]]))
'''


def run(imports, folder):
    (folder / "agent.py").write_text(imports + PROGRAM)
    command = [sys.executable, "agent.py"]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, timeout=120)


def test_a_killed_agent_resumes_in_another_process_and_pays_once(langgraph, client, tmp_path):
    for name in ("theirs", "ours"):
        (tmp_path / name).mkdir()
    expected = json.loads(run(THEIRS, tmp_path / "theirs").stdout)
    assert expected[-1][1]["content"] == "I have paid 30."

    (tmp_path / "ours" / "kill").touch()
    assert run(OURS, tmp_path / "ours").returncode == -signal.SIGKILL
    on_workers = f"from distributed import Client\nclient = Client({client.scheduler.address!r})"
    assert json.loads(run(on_workers + OURS, tmp_path / "ours").stdout) == expected
    assert (tmp_path / "ours" / "events").read_text().split() == ["price", "pay"]
