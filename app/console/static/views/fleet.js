import { act, useLive, useSession } from "../api.js";
import { clock, count, dated, percent, plural, span, sum, toneOf, usd } from "../format.js";
import { html } from "../lib.js";
import { Action, Badge, Card, Choices, Empty, Heading, Loaded, Stat } from "../ui.js";
import { RunTable } from "./runs.js";

// `bar` is the hours in one bar of a chart.
const RANGES = {
  day: { label: "24 hours", hours: 24, bar: 1, every: 2000 },
  week: { label: "7 days", hours: 168, bar: 6, every: 10_000 },
  month: { label: "30 days", hours: 720, bar: 24, every: 30_000 },
};
const TONES = { good: "answered", quiet: "silent", wait: "asked", bad: "failed" };
const LATEST = 6;

const runsIn = (hours, tone) =>
  sum(
    hours.flatMap((hour) => Object.entries(hour.outcomes)),
    ([name, n]) => (toneOf(name) === tone ? n : 0),
  );

/** A round top for an axis, whose half is whole if the values are. */
function ceiling(most, least) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, least)));
  return [2, 4, 6, 8, 10].map((n) => n * unit).find((top) => top >= most);
}

/** Stacked bars. `series` are `[tone, name, value of some hours]`. */
function Chart({ hours, range, series, format, least }) {
  const bars = Array.from({ length: hours.length / range.bar }, (_, n) => {
    const own = hours.slice(n * range.bar, (n + 1) * range.bar);
    return { at: own[0].hour, values: series.map(([, , of]) => of(own)) };
  });
  const top = ceiling(Math.max(...bars.map(({ values }) => sum(values, Number))), least);
  const tick = (at) => (range.bar === 1 ? clock(at) : dated(at).split(",")[0]);
  const bar = ({ at, values }, n) =>
    html`<div class="bar" key=${at}>
      ${values.map((value, s) => value > 0 && html`<i class=${series[s][0]} style=${{ height: `${(100 * value) / top}%` }} />`)}
      ${n % Math.ceil(bars.length / 7) === 1 && html`<small>${tick(at)}</small>`}
      <div class="tip">
        <strong>${dated(at)}</strong>
        ${values.map((value, s) => html`<span class="key ${series[s][0]}">${format(value)} ${series[s][1]}</span>`)}
      </div>
    </div>`;
  const told = series.map(([, name, of]) => `${format(of(hours))} ${name}`).join(", ");
  return html`<div class="chart" role="img" aria-label="${range.label}: ${told}">
    <div class="axis">${[top, top / 2, 0].map((value) => html`<small>${format(value).replace(/(?<=\.\d\d+?)0+$/, "")}</small>`)}</div>
    <div class="bars">${bars.map(bar)}</div>
  </div>`;
}

function Figures({ figures: { total, hours }, range }) {
  const { agent } = useSession();
  const runs = Object.entries(TONES).map(([tone, name]) => [
    tone,
    name,
    (some) => runsIn(some, tone),
  ]);
  const cost = [["accent", "spent", (some) => sum(some, (hour) => hour.usd)]];
  const legend = runs.map(([tone, name]) => html`<span class="key ${tone}">${name}</span>`);
  return html`<div class="stats">
      <${Stat} label="Lag" value=${agent.lag ? span(agent.lag_seconds * 1000) : "0 s"}>
        ${count(agent.lag)} waiting, ${count(agent.working)} in hand
      <//>
      <${Stat} label="Runs" value=${count(total.runs)}>
        ${total.runs ? `${span(total.seconds_per_run * 1000)} on average` : "none yet"}
      <//>
      <${Stat} label="Failed" value=${count(total.failed)} tone=${total.failed ? "bad" : ""}>
        ${percent(total.failed / (total.runs || 1))} of runs
      <//>
      <${Stat} label="Cost" value=${usd(total.usd)}>${usd(agent.usd_this_month)} this month<//>
      <${Stat} label="Cost for each task" value=${usd(total.usd_per_task)}>${count(total.completed)} completed<//>
      <${Stat} label="Useful messages" value=${percent(total.useful_share)}>
        ${count(total.useful)} of ${count(total.unprompted)} unprompted
      <//>
    </div>
    <div class="pair">
      <${Card} title="Runs" aside=${html`<div class="legend">${legend}</div>`}>
        <${Chart} hours=${hours} range=${range} series=${runs} format=${count} least=${1} />
      <//>
      <${Card} title="Cost">
        <${Chart} hours=${hours} range=${range} series=${cost} format=${usd} least=${0.001} />
      <//>
    </div>`;
}

function Latest({ title, failed, empty }) {
  const filter = failed ? "failed=true" : "";
  const live = useLive(`/runs?limit=${LATEST}&${filter}`);
  return html`<${Card} title=${title} aside=${html`<a href="#/runs?${filter}">See all</a>`}>
    <${Loaded} live=${live}>
      ${({ items }) =>
        items.length
          ? html`<${RunTable} runs=${items} brief=${failed ? "cause" : "cost"} />`
          : html`<${Empty} icon=${failed ? "request" : "moon"}>${empty}<//>`}
    <//>
  <//>`;
}

/** Suspends and resumes the agent, or a user. */
export function Suspension({ path, name, suspended }) {
  const [label, verb, effect] = suspended
    ? ["Resume", "resume", "Waiting events are taken up again."]
    : [
        "Suspend",
        "suspend",
        "Runs stop after the step that they are in. Events wait, and none is lost.",
      ];
  const run = () =>
    act("POST", `${path}/${verb}`).then(() => (suspended ? "Resumed" : "Suspended"));
  return html`${suspended && html`<${Badge} tone="wait">suspended<//>`}
    <${Action} label=${label} title="${label} ${name}?" run=${run}><p>${effect}</p><//>`;
}

export function Fleet({ parameters }) {
  const { agent } = useSession();
  const range = RANGES[parameters.range] ?? RANGES.day;
  const figures = useLive(`/figures?hours=${range.hours}`, range.every);
  const ranges = Object.entries(RANGES).map(([name, each]) => [
    each.label,
    `#/?range=${name}`,
    each === range,
  ]);
  return html`<${Heading} title="Fleet" about="${plural(agent.users, "user")} · ${agent.model}">
      <${Choices} label="Period" options=${ranges} />
      <${Suspension} path="/agent" name="${agent.id} for everyone" suspended=${agent.suspended} />
    <//>
    <${Loaded} live=${figures}>${(data) => html`<${Figures} figures=${data} range=${range} />`}<//>
    <div class="pair">
      <${Latest} title="Latest runs" empty="No run has ended yet." />
      <${Latest} title="Latest failures" failed empty="None among the last 1,000 runs." />
    </div>`;
}
