import { act, url } from "../api.js";
import { dated } from "../format.js";
import { Icon } from "../icons.js";
import { html } from "../lib.js";
import { Action, Card, Heading, Paged, Table, User, Verbatim, When } from "../ui.js";

function Change({ timer: { kind, id, user, note } }) {
  const what = html`<${Verbatim} prose value=${note} />`;
  const fire = () => act("POST", url`/users/${user}/schedules/${id}/trigger`).then(() => "Fired");
  const cancel = () => act("DELETE", url`/users/${user}/timers/${id}`).then(() => "Cancelled");
  return kind === "schedule"
    ? html`<${Action} label="Run now" title="Run ${id} for ${user} now?" run=${fire}>
        ${what}<p class="dim">Its next firing stays as it is.</p>
      <//>`
    : html`<${Action} label="Cancel timer" kind="danger" title="Cancel this timer of ${user}?" run=${cancel}>${what}<//>`;
}

export function Timers({ user }) {
  const columns = [
    ["Due", (timer) => html`<${When} time=${timer.due} />`],
    ["Their time", (timer) => dated(timer.due, timer.timezone || undefined), "dim"],
    !user && ["User", (timer) => html`<${User} id=${timer.user} />`],
    [
      "Task",
      (timer) =>
        html`<span title=${timer.note}><${Icon} name=${timer.kind} /> ${timer.note}</span>`,
      "wide",
    ],
    ["Repeats", (timer) => (timer.cron ? html`<code>${timer.cron}</code>` : "once"), "dim"],
    ["", (timer) => html`<${Change} timer=${timer} />`, "number"],
  ];
  return html`<${Card}>
    <${Paged} path=${user ? url`/users/${user}/timers` : "/timers"} icon="timer" empty="No timer is set.">
      ${(timers) => html`<${Table} items=${timers} columns=${columns} />`}
    <//>
  <//>`;
}

export const TimersPage = () =>
  html`<${Heading} title="Timers" about="Follow-ups and schedules, soonest first." /><${Timers} />`;
