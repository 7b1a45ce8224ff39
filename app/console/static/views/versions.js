// Versions: who has which, how each is doing, and the steps of a rollout.
import { act, url, useLive, useSession } from "../api.js";
import { count, percent, plural, span, usd } from "../format.js";
import { html, useState } from "../lib.js";
import {
  Action,
  Badge,
  Card,
  Command,
  Dialog,
  Heading,
  Loaded,
  Outcome,
  Paged,
  Table,
  User,
  Verbatim,
  When,
} from "../ui.js";

const EVERY_MS = 5000;

const MODES = {
  shadow: "A shadow of them: real events, and nothing leaves",
  review: "They get it, and each message waits for a reviewer",
  direct: "They get it, with no review",
};

function Trial({ version, stage, label, kind }) {
  async function run({ users, share, mode }) {
    const next = {
      ...stage,
      // An id has no white space, but may have a comma.
      users: users.split(/,?\s+|,$/).filter(Boolean),
      fraction: share / 100 || undefined,
      shadow: mode === "shadow" && share > 0,
      review: mode !== "direct",
    };
    await act("POST", "/rollout/stage", { version, stage: next });
    return `${version} is on trial`;
  }
  const mode = !stage || stage.shadow ? "shadow" : stage.review === false ? "direct" : "review";
  const share = Number(((stage?.fraction ?? (mode === "shadow" ? 1 : 0)) * 100).toFixed(6));
  return html`<${Action} label=${label} kind=${kind} title="Who gets ${version}?" run=${run}>
    <label>Named users, who get it with no review
      <input name="users" placeholder="ada bob" autofocus defaultValue=${stage?.users?.join(" ") ?? ""} />
    </label>
    <label>Percent of the others <input name="share" type="number" min="0" max="100" step="any" defaultValue=${share} /></label>
    <div role="radiogroup" aria-label="What that part gets">
      ${Object.entries(MODES).map(
        ([value, text]) =>
          html`<label class="choice"><input type="radio" name="mode" value=${value} defaultChecked=${value === mode} />${text}</label>`,
      )}
    </div>
  <//>`;
}

function Promotion({ version, kind }) {
  const run = () =>
    act("POST", "/rollout/promote", { version }).then(() => `Everyone has ${version}`);
  return html`<${Action} label="Promote" kind=${kind} title="Give everyone ${version}?" run=${run}>
    <p>Any trial ends. Runs under way finish on their own version.</p>
  <//>`;
}

function Rollback({ rollout: { candidate, rollback_to: to } }) {
  const run = () => act("POST", "/rollout/rollback").then(({ stable }) => `Everyone has ${stable}`);
  const title = candidate ? `End the trial of ${candidate}?` : `Go back to ${to}?`;
  return (
    to &&
    html`<${Action} label="Roll back" kind="danger" title=${title} run=${run}>
    <p>Everyone has ${to} from their next run on.</p>
  <//>`
  );
}

function Ladder({ rollout: { candidate, stage } }) {
  const share = `${Number(((stage.fraction ?? 1) * 100).toFixed(6))}%`;
  const isLive = stage.fraction && !stage.shadow;
  const rungs = [
    ["Named users", stage.users?.length > 0 && plural(stage.users.length, "user")],
    ["Shadow", stage.shadow && `of ${share}`],
    ["A fraction", isLive && `${share}, ${stage.review === false ? "not " : ""}reviewed`],
    ["Everyone", false],
  ];
  const aside = html`<div class="row">
    <${Trial} version=${candidate} stage=${stage} label="Change the stage" />
    <${Promotion} version=${candidate} kind="primary" />
  </div>`;
  return html`<${Card} title="${candidate} is on trial" aside=${aside}>
    <ol class="ladder">
      ${rungs.map(
        ([name, who]) =>
          html`<li aria-current=${who ? "step" : null}><strong>${name}</strong><small>${who || "–"}</small></li>`,
      )}
    </ol>
  <//>`;
}

function Manifest({ row }) {
  const [open, setOpen] = useState(false);
  const live = useLive(open && url`/versions/${row.version}`, 0);
  if (!row.applied) return "the workers' own";
  return html`<button class="link" onClick=${() => setOpen(true)}>${row.file}</button>
    ${
      open &&
      html`<${Dialog} kind="drawer" title="The manifest of ${row.version}" onClose=${() => setOpen(false)}>
      <p class="dim">Applied <${When} time=${row.applied} /></p>
      <${Loaded} live=${live}>${({ manifest }) => html`<${Verbatim} whole value=${manifest} />`}<//>
    <//>`
    }`;
}

function VersionTable({ rows, rollout }) {
  const isIdle = ({ id, version }) =>
    id === version && ![rollout.stable, rollout.candidate].includes(id);
  const columns = [
    ["Version", (row) => html`<strong>${row.id.replace(":", " ")}</strong>`],
    [
      "Who has it",
      ({ id, stage }) =>
        stage && html`<${Badge} tone=${id === rollout.stable ? "good" : "accent"}>${stage}<//>`,
    ],
    ["Manifest", (row) => html`<${Manifest} row=${row} />`, "dim"],
    [
      "Accepted as it stood",
      (row) => html`<strong>${percent(row.accepted_share)}</strong>
      ${row.decided > 0 && html` <span class="dim">of ${count(row.decided)}</span>`}`,
      "number",
    ],
    ["Runs", (row) => count(row.runs), "number"],
    ["Failed", (row) => percent(row.runs ? row.failed / row.runs : null), "number"],
    ["A task", (row) => usd(row.usd_per_task), "number"],
    ["A run", (row) => (row.runs ? span(row.seconds_per_run * 1000) : "–"), "number"],
    ["Useful", (row) => percent(row.useful_share), "number"],
    [
      "",
      (row) =>
        isIdle(row) &&
        html`<${Trial} version=${row.id} label="Try" /> <${Promotion} version=${row.id} />`,
      "number",
    ],
  ];
  return html`<${Table} items=${rows} columns=${columns} />`;
}

const said = (who, texts) =>
  html`<div class="turn"><h3>${who}</h3>
    ${texts.length ? texts.map((text) => html`<${Verbatim} prose value=${text} />`) : html`<p class="dim">Nothing</p>`}
  </div>`;

const Shadow = ({ version }) =>
  html`<${Card} title="What the shadow of ${version} would have said">
    <${Paged} path=${url`/versions/${version}/shadow`} size=${10} icon="moon" empty="The shadow has had no run yet.">
      ${(runs) =>
        runs.map(
          (run) => html`<article key=${run.id} class="item" data-row tabindex="-1">
          <header>
            <span><${User} id=${run.user} /> <small class="dim"><${When} time=${run.began} /> · ${usd(run.usd)}</small></span>
            <${Outcome} of=${run.outcome} />
          </header>
          <div class="pair">${said("Sent", run.live)}${said("The shadow", run.shadow)}</div>
        </article>`,
        )}
    <//>
  <//>`;

export function VersionsPage() {
  const { agent } = useSession();
  const live = useLive("/rollout", EVERY_MS);
  return html`<${Heading} title="Versions" about="Who has which definition, and how each is doing.">
      ${live.data && html`<${Rollback} rollout=${live.data} />`}
    <//>
    <${Loaded} live=${live}>
      ${(rollout) => html`${rollout.candidate && html`<${Ladder} rollout=${rollout} />`}
        <${Card}>
          <${Paged} path="/versions">${(rows) => html`<${VersionTable} rows=${rows} rollout=${rollout} />`}<//>
        <//>
        ${rollout.stage?.shadow && html`<${Shadow} version=${rollout.candidate} />`}
        ${
          !rollout.candidate &&
          html`<${Card} title="Try a new version"><div class="inside">
          <${Command} text="reveil apply agent.yaml --shadow --agent=${agent.id}" />
        </div><//>`
        }`}
    <//>`;
}
