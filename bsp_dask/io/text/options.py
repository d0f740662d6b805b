"""The options of `read_graph` that apply to text."""

import codecs
import re
from dataclasses import dataclass

from bsp_dask.errors import Error


@dataclass(frozen=True)
class TextOptions:
    """An option that is None is detected from the file."""

    header: bool | None = None
    separator: str | None = None  # a space stands for any run of spaces and tabs
    decimal: str | None = None
    encoding: str | None = None

    @classmethod
    def checked(
        cls, header: bool | None, separator: str | None, decimal: str | None, encoding: str | None
    ) -> "TextOptions":
        if separator is not None:
            separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(separator, separator)
            if not re.fullmatch(r'(?!")[\x01-\x09\x0e-\x7e]', separator):
                raise Error(
                    "separator= (--separator) must be one ASCII character other than a quote, "
                    f"or 'tab' or 'space', not {separator!r}."
                )
        if decimal not in (None, ".", ","):
            raise Error(f"decimal= (--decimal) must be '.' or ',', not {decimal!r}.")
        try:
            if encoding and codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
                encoding = None
        except LookupError:
            raise Error(
                f"encoding= (--encoding) {encoding!r} is unknown. Try cp1252 or utf-16."
            ) from None
        return cls(header, separator, decimal, encoding)
