"""The keys of a state, and how a superstep's writes fold into them."""

import operator
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

from bsp_dask.errors import ProgramError
from bsp_dask.workflow.types import InvalidUpdateError, TaskResult, Values

# These copy their left side at every write, which would make a fan-in quadratic.
_IN_PLACE: dict[Any, Any] = {operator.add: operator.iadd, operator.or_: operator.ior}


class Schema:
    """A TypedDict. A plain key keeps its last value, and `Annotated[type, reducer]` folds."""

    def __init__(self, schema: type) -> None:
        if not (isinstance(schema, type) and issubclass(schema, dict) and get_type_hints(schema)):
            raise ProgramError(f"Declare the state as a TypedDict with some keys, not {schema!r}.")
        self.reducers: dict[str, Callable[[Any, Any], Any] | None] = {}
        self.kinds: dict[str, type] = {}  # of the reducer keys that start empty
        for key, hint in get_type_hints(schema, include_extras=True).items():
            self.reducers[key] = None
            while get_origin(hint) in (Annotated, Required, NotRequired):
                hint, *notes = get_args(hint)
                self.reducers[key] = next(filter(callable, notes[::-1]), self.reducers[key])
            kind = get_origin(hint) or hint
            kind = next((k for k in (list, dict, set) if _stands_for(kind, k)), kind)
            if self.reducers[key] and kind in (list, dict, set, tuple, str, bytes, int, float):
                self.kinds[key] = kind

    def pick(self, values: Values) -> Values:
        return {key: values[key] for key in self.reducers if key in values}

    def fold(self, values: Values, results: Iterable[TaskResult]) -> Values:
        """New values, from each node's update in order. `values` is left as it was."""
        values = {key: kind() for key, kind in self.kinds.items()} | values
        writes = defaultdict(list)
        for node, update, _ in results:
            for key, value in (update or {}).items():
                writes[key].append((node, value))
        for key, pairs in writes.items():
            nodes, items = zip(*pairs)
            if reducer := self.reducers.get(key):
                old = [values[key]] if key in values else []
                values[key] = _reduce(key, reducer, [*old, *items])
            elif len(items) == 1:
                values[key] = items[0]
            else:
                raise InvalidUpdateError(
                    f"{nodes[0]!r} and {nodes[1]!r} both wrote {key!r} in one superstep. Write it "
                    f"once, or give it a reducer, as in `{key}: Annotated[list, operator.add]`."
                )
        return self.pick(values)


def copied(value: Any) -> Any:
    # Pickle is quicker, and unlike `deepcopy` it reaches the lists in a frame's cells.
    with suppress(Exception):
        return pickle.loads(pickle.dumps(value))
    try:
        return deepcopy(value)
    except TypeError as error:
        raise ProgramError(
            f"Each task gets a copy of its input, but: {error}. Keep clients, locks and graphs out "
            "of the state and of Sends; make them inside the node."
        ) from error


def check_update(writer: str, update: Any, keys: Iterable[str]) -> None:
    if not isinstance(update, dict | None):
        raise InvalidUpdateError(
            f"{writer} gave a {type(update).__name__}. Give a dict of the keys to write, or None."
        )
    for key in update or ():
        if key not in keys:
            raise InvalidUpdateError(
                f"{writer} wrote {key!r}, which the state does not declare. Add it to the "
                f"TypedDict, or write one of {list(keys)}."
            )


def _stands_for(hint: Any, kind: type) -> bool:
    return getattr(hint, "__module__", "") == "collections.abc" and issubclass(kind, hint)


def _reduce(key: str, reducer: Callable[[Any, Any], Any], items: Any) -> Any:
    try:
        if set(map(type, items)) in ({list}, {dict}, {set}) and reducer in _IN_PLACE:
            return reduce(_IN_PLACE[reducer], items[1:], items[0].copy())
        # A user's reducer may change its arguments, and the same writes may be folded again.
        return reduce(reducer, map(copied, items))
    except Exception as error:
        error.add_note(f"Raised by the reducer of {key!r}.")
        raise
