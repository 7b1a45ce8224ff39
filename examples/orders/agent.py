"""Tracks each customer's orders, speaks up when one is late, and cancels one if they approve."""

from reveil import Agent, Context, Keep, ToolError, Wake

# Made up, and forgotten at a restart. A shop would ask its database.
ORDERS = {
    "ada": {1001: ("Teapot", "shipped"), 1002: ("Reading lamp", "packed")},
    "bob": {1003: ("Umbrella", "packed")},
}

agent = Agent(
    name="orders",
    model="claude-haiku-5-5",
    instructions="Help this customer with their orders. Tell them when a parcel is late. Be brief.",
)


@agent.gate(source="carrier")
def only_delays(ctx, event):
    """An ordinary scan costs no tokens: the agent reads it when it next wakes."""
    return Wake() if event.data["status"] == "delayed" else Keep()


@agent.tool(tier="read")
def list_orders(ctx: Context) -> dict[int, tuple[str, str]]:
    """The customer's orders by number, each with its item and state."""
    return ORDERS.get(ctx.user, {})


def item(ctx: Context, order: int) -> str:
    """What an order holds, if it is this customer's and can still be cancelled."""
    name, state = ORDERS.get(ctx.user, {}).get(order, (None, "unknown"))
    if state != "packed":
        raise ToolError(f"Order {order} is {state}, so it cannot be cancelled.")
    return name


@agent.tool(
    tier="irreversible",
    preview=lambda ctx, order: f"Cancel order {order}, {item(ctx, order)}?",
)
def cancel_order(ctx: Context, order: int) -> str:
    """Cancel an order that has not been shipped."""
    ORDERS[ctx.user][order] = (item(ctx, order), "cancelled")
    return f"Order {order} is cancelled."
