"""Keeping credentials out of messages, logs and statistics."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

# A URL's user and password, and its query, which may be a signature.
_IN_URL = re.compile(r"(?<=://)[^/\s]*@|\?\S*=\S*")
# Users paste passwords without escaping them, so one may contain "/", "@" or a space.
_PASSWORD = re.compile(r":///?[^/:@]*:(.+)@")
_CHAIN = re.compile(r"::(?=\w+://)")  # between the URLs of fsspec's "zip://a::s3://b"
_SIGNATURE = re.compile(r"(?:^|[?&;])[\w-]*(?:sig|token|key|credential)[\w-]*=([^&;]+)", re.I)
# Each filesystem has its own names for secrets, so every option but these is taken for one.
_PUBLIC_OPTION = re.compile(
    r"(\w*_)?(region|endpoint|host|protocol|profile|project|user|account|cache)"
    r"(_?(name|url|type|storage))?",
    re.I,
)
# A shorter secret is hidden only as a whole word, since it may be part of any other.
_DISTINCTIVE_LENGTH = 8

# A store's error may quote a secret long after it was given, and far from the call that took it.
_secrets: set[str] = set()


def redact(text: str) -> str:
    """The text without the credentials of any well-formed URL in it.

    The identity of a job is spelled with this, so a change would refuse existing snapshots.
    """
    return _IN_URL.sub("", text)


def redact_url(url: str) -> str:
    """A path or URL for a message. All up to the last "@" may be a password, so none is shown."""

    def bare(link: str) -> str:
        if not (found := _PASSWORD.search(link)):
            return redact(link)
        rest = "***" if "?" in found[1] else link[found.end() :]  # it may be the end of a query
        return redact(f"{link[: found.start()]}://{rest}")

    return "::".join(map(bare, _CHAIN.split(url))) if "://" in url else url


def remember_credentials(url: str, options: Mapping[str, Any] | None) -> None:
    """Tell `without_credentials` of the secrets in a URL and its storage options."""
    for secret in (*_in_urls(url), *_in_options(options)):
        if secret.isascii():
            _secrets.add(quote(secret, safe=""))
        _secrets.update((secret, unquote(secret), repr(secret)[1:-1]))


def without_credentials(text: str) -> str:
    """`redact`, and also hide the secrets that this process was given, wherever they stand."""
    for secret in sorted(_secrets, key=len, reverse=True):
        if len(secret) >= _DISTINCTIVE_LENGTH:
            text = text.replace(secret, "***")
        elif secret.strip():
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return redact(re.sub(r"://\S+", lambda url: redact_url(url[0]), text))


def _in_urls(text: str) -> Iterator[str]:
    for url in _CHAIN.split(text):
        if "://" in url:
            for password in _PASSWORD.findall(url):
                yield password
                yield redact(f"://{password}")[3:]  # what is left of it in a redacted URL
                # A parser ends it early, and may quote that part as the password or a bad port.
                if not (start := re.split("[/?#@]", password)[0]).isdigit():
                    yield start
            yield from _SIGNATURE.findall(url)


def _in_options(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _in_options(inner, str(key))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _in_options(inner, name)
    elif isinstance(value, bytes):
        yield from _in_options(value.decode(errors="replace"), name)
    elif isinstance(value, int) and re.search("passw|secret|token|key", name, re.I):
        yield str(value)  # the command line reads digits as a number
    elif isinstance(value, str):
        yield from _in_urls(value)
        if not _PUBLIC_OPTION.fullmatch(name):
            yield value
            yield from _SIGNATURE.findall(value)  # of a connection string or a SAS token
            yield from re.findall(r"^(?:Bearer|Basic) (.+)", value)
