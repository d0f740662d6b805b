"""LangChain's models, tools and callbacks, and programs that are only half converted."""

import asyncio
import operator
import time
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest

from bsp_dask import workflow
from bsp_dask.errors import Error
from tests.workflow.support import THREAD, chain, compare, mapping, transcript

pytestmark = pytest.mark.usefixtures("langgraph")


class Chat(TypedDict):
    messages: Annotated[list, operator.add]
    paid: Annotated[list, operator.add]


def recorder(**attributes):
    from langchain_core.callbacks import BaseCallbackHandler

    class Recorder(BaseCallbackHandler):
        def __init__(self):
            self.events, self.names = [], {None: None}
            vars(self).update(attributes)

        def on_chain_start(self, serialized, inputs, *, run_id, name, **others):
            self.names[run_id] = name

        def on_chat_model_start(self, serialized, messages, *, parent_run_id, metadata, **others):
            place = metadata["langgraph_node"], metadata["user"], self.names[parent_run_id]
            self.events.append((messages[0][0].content, "mine" in others["tags"], place))

        def on_llm_end(self, response, **others):
            self.events.append(response.generations[0][0].text)

        def on_tool_error(self, error, **others):
            self.events.append(repr(error))

    return Recorder()


def model(*responses, **options):
    from langchain_core.language_models import FakeListChatModel

    return FakeListChatModel(responses=responses, **options)


def config_and_callbacks(api, calls):
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import tool

    @tool
    def lookup(key: str, config: RunnableConfig) -> str:
        """Read the config."""
        return config["configurable"][key]

    async def think(state):
        return {"out": [(await model("deep").ainvoke("inner")).content]}

    inner = chain(api, think).compile()

    def talk(state):
        with pytest.raises(KeyError):
            lookup.invoke("missing")
        return {"out": [model("hello").invoke("outer").content, lookup.invoke("colour")]}

    async def delegate(state):
        return await inner.ainvoke({})

    def route(state, config):
        model("chosen").invoke("router")
        return config["configurable"]["then"]

    graph = chain(api, talk).add_node(delegate).add_conditional_edges("talk", route)
    config = {"configurable": {"colour": "red"}, "then": "delegate", "metadata": {"user": "ann"}}
    config |= {"callbacks": [handler := recorder()], "tags": ["mine"], "run_name": "job"}
    return (
        asyncio.run(graph.compile().ainvoke({}, config)),
        handler.events,
        "job" in handler.names.values(),
    )


def injected_parameters(api, calls):
    @dataclass
    class Context:
        user: str

    def first(state, runtime, writer, config, store=None):
        writer(runtime.context.user)
        where = [config["metadata"][f"langgraph_{key}"] for key in ("node", "step")]
        return {"out": [store, where, config["configurable"]["n"]]}

    def deep(state):
        return {"out": [api.get_runtime().context.user, api.get_config()["configurable"]["n"]]}

    inner = chain(api, deep).compile()
    graph = chain(api, first, context_schema=Context).add_node("call", lambda s: inner.invoke({}))
    graph.add_conditional_edges("first", lambda s, writer: writer("routing") or "call")
    options = {"context": {"user": "ann"}, "stream_mode": ["custom", "values"]}
    return list(graph.compile().stream({"items": 1}, {"configurable": {"n": 7}}, **options))


def runnables(api, calls):
    from langchain_core.runnables import RunnableLambda

    async def shout(state):
        return state["items"].upper()

    graph = chain(api, ("loud", RunnableLambda(shout) | (lambda text: {"out": [text]})))
    graph.add_node(RunnableLambda(lambda state: {"out": ["named"]}, name="tail"))
    graph.add_conditional_edges(
        "loud", RunnableLambda(lambda s: len(s["out"]), name="size"), {1: "tail"}
    )
    return asyncio.run(graph.compile().ainvoke({"items": "hi"}))


def tool_loop(api, tool, *amounts):
    from langchain_core.messages import AIMessage
    from langgraph.prebuilt import ToolNode, tools_condition

    def agent(state):
        asked = [{"name": tool.__name__, "args": {"amount": n}, "id": f"{n}"} for n in amounts]
        return {"messages": [AIMessage("", tool_calls=[] if state["messages"] else asked)]}

    graph = api.StateGraph(Chat).add_node(agent).add_node(ToolNode([tool]))
    graph.add_edge(api.START, "agent").add_edge("tools", "agent")
    return graph.add_conditional_edges("agent", tools_condition).compile(api.InMemorySaver())


def prebuilt_tools(api, calls):
    from langchain_core.messages import ToolMessage
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import Command

    def pay(amount: int, runtime: ToolRuntime[str, dict]):
        """Pay."""
        answer = api.interrupt(f"{amount} for {runtime.context}?") if amount > 5 else "small"
        reply = ToolMessage(answer, tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [reply], "paid": [amount]})

    app = tool_loop(api, pay, 2, 9)
    (question,) = app.invoke({}, THREAD, context="ann")["__interrupt__"]
    chunks = list(app.stream(api.Command(resume="yes"), THREAD, context="ann"))
    return question.value, chunks, app.get_state(THREAD).values


def graphs_as_tools(api, calls):
    """Both are called at once, and with an input that is never the same again."""
    nodes = [
        ("prepare", lambda state: {"out": [calls.add(state["items"][0])]}),
        ("ask", lambda state: {"out": [api.interrupt(state["items"][0])]}),
    ]
    inner = chain(api, *nodes).compile()

    def pay(amount: int):
        """Pay."""
        time.sleep(0.2 * (amount == 9))
        return inner.invoke({"items": [amount, time.time()]})["out"]

    app = tool_loop(api, pay, 1, 9)
    result = asyncio.run(app.ainvoke({}, THREAD))
    while questions := result.get("__interrupt__"):
        result = asyncio.run(app.ainvoke(api.Command(resume=-questions[0].value), THREAD))
    return [message.content for message in result["messages"]]


def langgraphs_own_objects(api, calls):
    from langgraph import config, graph, types

    def flaky(state):
        if calls.add("flaky") == 1:
            raise ConnectionError
        config.get_stream_writer()("theirs")
        return types.Command(update={"items": 2}, goto=types.Send("ask", "sent"))

    def ask(text):
        theirs = graph.StateGraph(Chat).add_node("pay", lambda state: {"paid": [1]})
        paid = theirs.set_entry_point("pay").compile().invoke({})
        return {"out": [api.interrupt(text), paid]}

    ours = chain(api, ("flaky", flaky, {"retry_policy": types.RetryPolicy(0, jitter=False)}))
    ours.add_node(ask)
    ours.add_node("end", lambda text: {"out": [text]})
    ours.add_conditional_edges("ask", lambda state: [types.Send("end", "routed")], ["end"])
    return transcript(ours.compile(api.InMemorySaver()), {}, types.Command(resume="yes"))


@pytest.mark.parametrize(
    "case",
    [
        config_and_callbacks,
        injected_parameters,
        runnables,
        prebuilt_tools,
        graphs_as_tools,
        langgraphs_own_objects,
    ],
)
def test_results_equal_langgraphs(case, langgraph, scheduler, tmp_path):
    compare(case, langgraph, tmp_path)


def test_each_of_several_tool_calls_gets_its_own_answer():
    def pay(amount: int):
        """Pay."""
        time.sleep(0.1 / amount)
        return workflow.interrupt(amount)

    app = tool_loop(workflow, pay, 1, 9)
    result = app.invoke({}, THREAD)
    for _ in range(2):
        (question,) = result["__interrupt__"]
        result = app.invoke(workflow.Command(resume=f"for {question.value}"), THREAD)
    assert [message.content for message in result["messages"][1:3]] == ["for 1", "for 9"]


def test_handlers_that_langchain_adds_hear_of_models_on_workers(client):
    from langchain_core.tracers.context import collect_runs

    with collect_runs() as collector:
        mapping(lambda n: model("hi").invoke(n) and None).compile().invoke({"items": ["a"]})
    (graph,) = collector.traced_runs
    (node,) = graph.child_runs
    assert (graph.name, node.name, node.child_runs[0].run_type) == ("workflow", "work", "llm")


def test_handlers_and_langgraphs_graphs_are_never_copied_to_workers(client, langgraph):
    with pytest.raises(Error, match="graph of LangGraph's, which is not supported on workers"):
        mapping(chain(langgraph, print).compile()).compile().invoke({"items": []})
    chat = model("hi", callbacks=[recorder()])
    with pytest.raises(Error, match=r"Recorder.*own copy.*'callbacks'"):
        mapping(lambda n: chat.invoke(n)).compile().invoke({"items": ["a"]})
    with pytest.raises(Error, match="raise_error=True, which is not supported on workers"):
        mapping(print).compile().invoke({"items": []}, {"callbacks": [recorder(raise_error=True)]})


def test_what_would_skip_an_approval_or_lose_a_write_is_refused(langgraph):
    from langgraph.prebuilt import ToolNode

    def pay(amount: int):
        """Pay."""
        return workflow.Command(update={"paid": [amount]})

    def ask(amount: int):
        """Ask."""
        return langgraph.interrupt("?")

    def forgiving(state):
        message = {"role": "ai", "content": "", "tool_calls": [call | {"name": "ask"}]}
        tools = ToolNode([ask], handle_tool_errors=True)
        return tools.invoke({"messages": workflow.add_messages([], [message])})

    asks = chain(langgraph, ("ask", lambda state: langgraph.interrupt("?"))).compile()
    breaks = chain(langgraph, print).compile(interrupt_before="*")
    ours = chain(workflow, ("ask", lambda state: workflow.interrupt("?"))).compile()
    to_parent = langgraph.Command(graph=langgraph.Command.PARENT, goto="a")
    call = {"name": "pay", "args": {"amount": 1}, "id": "1", "type": "tool_call"}
    for app, message in [
        (lambda state: langgraph.interrupt("?"), r"LangGraph's interrupt\(\) is not supported"),
        (forgiving, r"LangGraph's interrupt\(\) is not supported"),
        (asks, r"LangGraph's interrupt\(\) is not supported"),
        (lambda state: breaks.invoke(state), "LangGraph's GraphInterrupt is not supported"),
        (lambda state: to_parent, r"Command.PARENT\) is not supported"),
        (lambda state: langgraph.Send("node", 1, timeout=1), r"Send\(timeout=\) is not supported"),
        (lambda state: ToolNode([pay]).invoke([call]), "list of tool calls to a ToolNode is not"),
    ]:
        with pytest.raises(Error, match=message):
            chain(workflow, ("node", app)).compile().invoke({})
    with pytest.raises(Error, match=r"'pay' returned bsp_dask's Command.*langgraph.types.Command"):
        tool_loop(workflow, pay, 1).invoke({}, THREAD)
    with pytest.raises(Error, match="inside a node of LangGraph's is not supported"):
        chain(langgraph, ("node", lambda state: ours.invoke(state))).compile().invoke({})
