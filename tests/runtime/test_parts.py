import pytest

from bsp_dask.runtime import Each, each, exchange, gather, parts


def outbox(source, destinations):
    """An item for most destinations, so that some pairs have none."""
    return {to: f"{source} to {to}" for to in range(destinations) if (source + to) % 7}


@pytest.mark.parametrize(
    ("workers", "sources", "destinations", "bundles"),
    [
        (3, 10, 8, 3 * 3),
        (32, 40, 40, 32 * 32),
        (33, 40, 40, 33 * 32),
        (50, 70, 45, 50 * 32),
        (50, 25, 60, 25 * 40),  # few senders leave room for more than 32 receivers
        (50, 70, 5, 50 * 5),
    ],
)
def test_an_exchange_delivers_each_item_once_in_the_order_of_the_sources(
    monkeypatch, workers, sources, destinations, bundles
):
    monkeypatch.setattr(parts, "count_workers", lambda: workers)
    inboxes = exchange(
        "mail", each("send", outbox, Each(range(sources)), destinations), destinations
    )
    assert sum(key[0] == "bsp-mail" for key in inboxes.graph) == bundles
    expected = [
        [(source, f"{source} to {to}") for source in range(sources) if (source + to) % 7]
        for to in range(destinations)
    ]
    assert [list(inbox.items()) for inbox in gather(inboxes)] == expected

    # An inbox is a dict, which would hide an item that travelled twice.
    sent = parts.Parts(
        inboxes.graph, [[k] for k in inboxes.graph if k[0] == "bsp-mail"], count_items
    )
    assert sum(gather(sent)) == sum(map(len, expected))


def count_items(partition, bundle):
    return sum(map(len, bundle.items.values()))
