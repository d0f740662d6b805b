"""A program's own classes in a checkpoint."""

import sys
from typing import Any


def is_model(kind: Any) -> bool:
    """Whether this is a Pydantic model. If Pydantic is not loaded, nothing can be."""
    pydantic = sys.modules.get("pydantic.main")
    return issubclass(kind, getattr(pydantic, "BaseModel", ()))
