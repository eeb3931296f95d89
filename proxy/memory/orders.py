"""Stop and allow, as an operator or the judge orders them."""

from dataclasses import replace

from proxy.detect.verdict import Verdict
from proxy.memory import records
from proxy.memory.records import Card
from proxy.server.services import Services

OPERATOR = Verdict("operator", "An operator stopped this conversation.")


async def stop(services: Services, card: Card, verdict: Verdict = OPERATOR) -> None:
    """End the reply in flight, and refuse until a person's next turn."""
    key = records.orders_key(card.id)
    orders = records.load_orders(*await services.store.get(key))
    orders = replace(orders, stop_rule=verdict.rule, stop_reason=verdict.reason, stop_heard=card.heard)
    services.store.put(key, records.dump_orders(orders))
    services.interrupt(card.id, verdict)
    await services.store.flush()


async def allow(services: Services, card: Card) -> None:
    """Let the flagged pattern go on, and lift any stop."""
    key = records.orders_key(card.id)
    orders = records.load_orders(*await services.store.get(key))
    orders = replace(orders, allowed=orders.allowed.union(card.pattern), allowed_at=card.age + 1, stop_rule="")
    services.store.put(key, records.dump_orders(orders))
    await services.store.flush()
