import { url, useLive } from "../api.js";
import { plural, sum, usd } from "../format.js";
import { html } from "../lib.js";
import { userLink } from "../routes.js";
import { Badge, Choices, Heading } from "../ui.js";
import { Chat } from "./chat.js";
import { Day } from "./day.js";
import { Suspension } from "./fleet.js";
import { Letters } from "./letters.js";
import { Memory } from "./memory.js";
import { Requests } from "./requests.js";
import { Timers } from "./timers.js";

const TABS = [
  ["day", "Day", Day],
  ["chat", "Chat", Chat],
  ["memory", "Memory", Memory],
  ["requests", "Requests", Requests],
  ["timers", "Timers", Timers],
  ["dead-letters", "Dead letters", Letters],
];

function State({ inboxes }) {
  const waiting = sum(inboxes, (inbox) => inbox.waiting);
  if (inboxes.some((inbox) => inbox.working)) return html`<${Badge} tone="busy">awake<//>`;
  if (waiting) return html`<${Badge} tone="wait">${plural(waiting, "event")} waiting<//>`;
  if (inboxes.some((inbox) => inbox.run)) return html`<${Badge} tone="wait">a run waits<//>`;
  return html`<${Badge}>asleep<//>`;
}

export function UserPage({ user, tab, parameters }) {
  const { data, error } = useLive(url`/users/${user}`);
  const [, , Tab] = TABS.find(([path]) => path === tab) ?? TABS[0];
  const facts = data
    ? [
        data.timezone,
        data.plan,
        `${usd(data.usd_today)} today`,
        `${usd(data.usd_this_month)} this month`,
      ]
    : [error?.status === 404 ? "No event has come for this user yet." : "\u00a0"];
  const tabs = TABS.map(([path, title, View]) => [title, userLink(user, path), View === Tab]);
  return html`<${Heading} title=${user} about=${facts.filter(Boolean).join(" · ")}
      above=${html`<a href="#/users">Users</a>`}>
      ${
        data &&
        html`<${State} inboxes=${data.inboxes} />
        <${Suspension} path=${url`/users/${user}`} name=${user} suspended=${data.suspended} />`
      }
    <//>
    <${Choices} kind="tabs" label="About this user" options=${tabs} />
    <${Tab} user=${user} parameters=${parameters} />`;
}
