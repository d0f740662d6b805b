"""The address and options with which `deltalake` reaches the same place as fsspec does."""

from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from bsp_dask.errors import Error
from bsp_dask.runtime.storage import shown


def address(fs: AbstractFileSystem, path: str) -> tuple[str, dict[str, str]]:
    if isinstance(fs, LocalFileSystem):
        return Path(path).resolve().as_uri(), {}
    if "s3" in schemes(fs):
        return f"s3://{path}", _s3_options(fs)
    if known := schemes(fs) & {"gs", "abfs"}:
        options = {key: text for key, text in fs.storage_options.items() if isinstance(text, str)}
        return f"{known.pop()}://{path}", options
    raise Error(
        f"deltalake cannot reach {shown(fs, path)}. Keep a Delta table on a disk, or at a plain "
        "s3://, gs:// or abfs:// address."
    )


def schemes(fs: AbstractFileSystem) -> set[str]:
    """How a URL of this store may begin."""
    known = {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)
    return known | {"abfss"} if "abfs" in known else known


def _s3_options(fs: AbstractFileSystem) -> dict[str, str]:
    """The endpoint and the identity that s3fs uses, so that deltalake looks up neither."""
    client = fs.s3.meta
    options = {
        "aws_endpoint_url": client.endpoint_url,
        "aws_allow_http": str(client.endpoint_url.startswith("http://")).lower(),
        "aws_region": "us-east-1" if client.region_name == "aws-global" else client.region_name,
        "aws_ec2_metadata_disabled": "true",
        "aws_request_payer": "true" if fs.req_kw else None,
        **({"aws_skip_signature": "true"} if fs.anon else _s3_credentials(fs)),
    }
    return {key: value for key, value in options.items() if value}


def _s3_credentials(fs: AbstractFileSystem) -> dict[str, str | None]:
    from botocore.session import Session

    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    given = dict(zip(names, (fs.key, fs.secret, fs.token)))
    given |= {name: fs.client_kwargs[name] for name in names if name in fs.client_kwargs}
    if any(given.values()):
        return given
    found = Session(profile=fs.storage_options.get("profile")).get_credentials()
    return dict(zip(names, found.get_frozen_credentials())) if found else {}
