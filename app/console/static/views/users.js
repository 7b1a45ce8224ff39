import { query } from "../api.js";
import { usd } from "../format.js";
import { html, useState } from "../lib.js";
import { userLink } from "../routes.js";
import { Badge, Card, Heading, Paged, Table } from "../ui.js";

const COLUMNS = [
  ["User", (user) => html`<strong>${user.id}</strong>`],
  ["Time zone", (user) => user.timezone, "dim"],
  [
    "Plan",
    (user) => html`${user.plan} ${user.suspended && html`<${Badge} tone="wait">suspended<//>`}`,
    "dim",
  ],
  ["Today", (user) => usd(user.usd_today), "number"],
  ["This month", (user) => usd(user.usd_this_month), "number"],
];

export function UsersPage() {
  const [prefix, setPrefix] = useState("");
  const empty = prefix ? "No id begins so." : "Nobody yet. Press / and type an id to begin a chat.";
  return html`<${Heading} title="Users" about="Each has an agent of their own, from their first event.">
      <input type="search" aria-label="The id begins with" placeholder="The id begins with…"
        onInput=${(event) => setPrefix(event.target.value.trim())} />
    <//>
    <${Card}>
      <${Paged} path=${query("/users", { prefix })} icon="user" empty=${empty}>
        ${(users) => html`<${Table} items=${users} columns=${COLUMNS} link=${(user) => userLink(user.id)} />`}
      <//>
    <//>`;
}
