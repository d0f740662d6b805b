"""Pregel in dicts and loops, straight from the rules. It shares no code with the engine."""

from collections import defaultdict
from functools import reduce


class Unknown(Exception):
    """A message or a new edge names no vertex."""


class Sequential:
    """`compute(vertex, messages)` is per vertex. `combine` is None to deliver every message.

    `aggregators` maps a name to `(function, identity, sticky)`. An edge is `[src, dst, weight]`.
    """

    def __init__(self, ids, edges, directed, state, combine, aggregators, missing):
        self.directed, self.state, self.missing = directed, state, missing
        self.combine, self.aggregators = combine, aggregators
        self.vertices = {id: dict(state, halted=False) for id in ids}
        self.edges = [[*self.ends(src, dst), weight] for src, dst, weight in edges]
        self.mail = {}
        self.aggregates = {name: identity for name, (_, identity, _) in aggregators.items()}
        self.superstep = -1

    @property
    def finished(self):
        awake = not all(row["halted"] for row in self.vertices.values())
        return self.superstep >= 0 and not awake and not self.mail

    def step(self, compute):
        self.superstep += 1
        self.sent, self.asked = defaultdict(list), defaultdict(list)
        self.contributed, self.assigned = defaultdict(list), []
        self.active = [
            id for id in sorted(self.vertices) if id in self.mail or not self.vertices[id]["halted"]
        ]
        for id in self.active:
            self.vertices[id]["halted"] = False
            compute(Vertex(self, id), self.mail.get(id, []))

        for name, (function, identity, sticky) in self.aggregators.items():
            start = self.aggregates[name] if sticky else identity
            self.aggregates[name] = reduce(function, self.contributed[name], start)
        changes = [(edge, weight) for edge, weight in self.assigned if weight != edge[2]]
        for edge, weight in reversed(changes):  # the smaller end has the last word
            edge[2] = weight
        self.mutate()
        self.mail = {
            id: [reduce(self.combine, messages)] if self.combine else messages
            for id, messages in self.sent.items()
            if self.known(id)
        }

    def mutate(self):
        unwanted = [self.ends(*pair) for pair in self.asked["remove_edge"]]
        self.edges = [edge for edge in self.edges if tuple(edge[:2]) not in unwanted]
        for id in {*self.asked["remove_vertex"]} & {*self.vertices}:
            del self.vertices[id]
            self.sent.pop(id, None)
            self.edges = [edge for edge in self.edges if id not in edge[:2]]
        for id, value in sorted(self.asked["add_vertex"]):
            self.vertices.setdefault(id, dict(self.state, value=value, halted=False))
        for src, dst, weight in sorted(self.asked["add_edge"], key=lambda edge: edge[2]):
            ends = self.ends(src, dst)
            repeats = not self.directed and any(tuple(edge[:2]) == ends for edge in self.edges)
            if all([self.known(src), self.known(dst)]) and not repeats:
                self.edges.append([*ends, weight])

    def known(self, id):
        if id not in self.vertices and self.missing == "raise":
            raise Unknown(id)
        if self.missing == "create":
            self.vertices.setdefault(id, dict(self.state, halted=False))
        return id in self.vertices

    def ends(self, src, dst):
        return (src, dst) if self.directed or src <= dst else (dst, src)


class Vertex:
    def __init__(self, world, id):
        self.world, self.id, self.row = world, id, world.vertices[id]
        self.superstep, self.num_vertices = world.superstep, len(world.vertices)
        self.aggregates = world.aggregates
        leaving = [Edge(world, edge, id, edge[1]) for edge in world.edges if edge[0] == id]
        arriving = [Edge(world, edge, edge[0], id) for edge in world.edges if edge[1] == id]
        if not world.directed:
            leaving += [Edge(world, e.row, id, e.src) for e in arriving if e.src != id]
            arriving = [Edge(world, e.row, e.dst, id) for e in leaving]
        self.edges = sorted(leaving, key=lambda edge: (edge.dst, edge.weight))
        self.in_edges = sorted(arriving, key=lambda edge: (edge.src, edge.weight))

    def __getitem__(self, name):
        return self.row[name]

    def __setitem__(self, name, value):
        self.row[name] = value

    def vote_to_halt(self):
        self.row["halted"] = True

    def send(self, id, message):
        self.world.sent[id].append(message)

    def send_to_neighbors(self, message, direction, plus):
        outward = direction != "in" or not self.world.directed
        inward = direction != "out" and self.world.directed
        routes = [(e.dst, e) for e in self.edges if outward]
        for id, edge in routes + [(e.src, e) for e in self.in_edges if inward]:
            extra = int(edge[plus]) if plus else 0
            several = isinstance(message, dict)
            self.send(id, message | {"n": message["n"] + extra} if several else message + extra)

    def aggregate(self, **contributions):
        for name, value in contributions.items():
            self.world.contributed[name].append(value)

    def add_vertex(self, id, value):
        self.world.asked["add_vertex"].append((id, value))

    def remove_vertex(self, id):
        self.world.asked["remove_vertex"].append(id)

    def add_edge(self, src, dst, weight):
        self.world.asked["add_edge"].append((src, dst, weight))

    def remove_edge(self, src, dst):
        self.world.asked["remove_edge"].append((src, dst))


class Edge:
    """Its vertex sees a new weight at once, and the other end after the barrier."""

    def __init__(self, world, row, src, dst):
        self.world, self.row, self.src, self.dst, self.weight = world, row, src, dst, row[2]

    def __getitem__(self, name):
        return self.weight

    def __setitem__(self, name, weight):
        self.weight = weight
        self.world.assigned.append((self.row, weight))
