// Publish a carrier's scan to a customer's agent.
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const [customer, order, status] = process.argv.slice(2);
if (!status || !process.env.REVEIL_NATS_URL) {
  console.error('usage: eval "$(reveil env)"; node carrier.mjs CUSTOMER ORDER STATUS');
  process.exit(2);
}

// nats.js ignores a user and password in the URL.
const { host, username, password } = new URL(process.env.REVEIL_NATS_URL);
const connection = await connect({ servers: host, user: username, pass: decodeURIComponent(password) });
const event = { kind: "event", source: "carrier", id: `${order}-${status}`, data: { order, status } };
await jetstream(connection).publish(`reveil.orders.inbox.${customer}`, JSON.stringify(event));
await connection.close();
