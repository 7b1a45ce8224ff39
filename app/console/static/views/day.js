// A user's day: a strip from midnight to midnight, and below it each run and each sleep.
import { query, url, useLive } from "../api.js";
import { clock, longDate, now, plural, reviewed, span, sum, toneOf, usd, worded } from "../format.js";
import { Icon } from "../icons.js";
import { html } from "../lib.js";
import { runLink, userLink } from "../routes.js";
import { Card, Empty, Loaded, Outcome } from "../ui.js";

const HOUR = 3_600_000;
const LEAST_SLEEP = 60_000;

const shifted = (date, days) =>
  new Date(Date.parse(date) + days * 24 * HOUR).toISOString().slice(0, 10);

/** The runs in order, with the times between them in which no thread was awake. */
function stretches(runs, start, until) {
  const found = [];
  let awakeTo = start;
  for (const run of runs) {
    const [from, to] = [Date.parse(run.began), run.ended ? Date.parse(run.ended) : now()];
    if (from > awakeTo) found.push({ from: awakeTo, to: from });
    found.push({ from, to, run });
    awakeTo = Math.max(awakeTo, to);
  }
  return until > awakeTo ? [...found, { from: awakeTo, to: until }] : found;
}

function Strip({ user, day, parts, timers }) {
  const [start, end] = [day.start, day.end].map(Date.parse);
  const at = (time) => (100 * (Math.min(Math.max(time, start), end) - start)) / (end - start);
  const over = (from, to = from) => ({ left: `${at(from)}%`, width: `${at(to) - at(from)}%` });
  const within = (time) => time >= start && time < end;
  const tell = (time) => clock(time, day.timezone);
  // By the wall clock: a day has 23 or 25 hours when the clocks change.
  const ticks = Array.from({ length: 25 }, (_, n) => start + n * HOUR).filter(
    (time) => within(time) && parseInt(tell(time), 10) % 3 === 0,
  );
  const part = ({ from, to, run }) =>
    run
      ? html`<a key=${run.id} class="wake ${toneOf(run.outcome)}" style=${over(from, to)} tabindex="-1"
          href=${runLink(user, run.id)} title="${tell(from)} · ${run.outcome ?? "running"}" />`
      : html`<i class="sleep" style=${over(from, to)} />`;
  return html`<div class="strip" aria-hidden="true">
    ${ticks.map((time) => html`<small style=${{ left: `${at(time)}%` }}>${tell(time)}</small>`)}
    ${parts.map(part)}
    ${timers
      .filter(({ due }) => within(Date.parse(due)))
      .map(
        ({ due, note }) =>
          html`<i class="wake due" style=${over(Date.parse(due))} title="${tell(due)} · ${note}" />`,
      )}
    ${within(now()) && html`<i class="now" style=${over(now())} />`}
  </div>`;
}

function Wake({ user, run, zone }) {
  const taken = run.lines.filter(({ kind }) => kind !== "sent");
  const sent = run.lines.filter(({ kind }) => kind === "sent");
  return html`<li>
    <a class="run" data-row href=${runLink(user, run.id)}>
      <time>${clock(run.began, zone)}</time>
      <span class="disc ${toneOf(run.outcome)}"><${Icon} name=${taken[0]?.kind ?? "runs"} /></span>
      <span class="what">
        <strong>${taken.map(worded).join(" · ")}</strong>
        ${sent.length > 0 && html`<span>${sent.map(reviewed).join(" ")}</span>`}
      </span>
      <span class="chips">
        ${[...new Set([run.thread && `thread ${run.thread}`, ...run.tools])]
          .filter(Boolean)
          .slice(0, 3)
          .map((name) => html`<code>${name}</code>`)}
      </span>
      <span class="number dim">${usd(run.usd)}</span>
      <${Outcome} of=${run.outcome} />
    </a>
  </li>`;
}

function Timeline({ user, day }) {
  const timers = useLive(url`/users/${user}/timers`).data?.items ?? [];
  const [start, end] = [day.start, day.end].map(Date.parse);
  const parts = stretches(day.runs, start, Math.min(end, now()));
  const row = ({ from, to, run }) =>
    run
      ? html`<${Wake} key=${run.id} user=${user} run=${run} zone=${day.timezone} />`
      : to - from >= LEAST_SLEEP &&
        html`<li key=${from} class="asleep"><${Icon} name="moon" />Asleep for ${span(to - from)}</li>`;
  return html`<${Strip} user=${user} day=${day} parts=${parts} timers=${timers} />
    ${
      day.runs.length
        ? html`<ol class="day">${parts.map(row)}</ol>`
        : html`<${Empty} icon="moon">No run of this day is on record.<//>`
    }`;
}

function summary({ runs }) {
  const awake = sum(
    runs,
    (run) => (run.ended ? Date.parse(run.ended) : now()) - Date.parse(run.began),
  );
  return `${plural(runs.length, "run")} · awake for ${span(awake)} · ${usd(sum(runs, (run) => run.usd))}`;
}

export function Day({ user, parameters: { on } }) {
  const live = useLive(query(url`/users/${user}/day`, { on }), on ? 30_000 : undefined);
  const date = /^\d{4}-\d\d-\d\d$/.test(on) && Date.parse(on) ? on : live.data?.date;
  const link = (days) => date && userLink(user, "day", { on: shifted(date, days) });
  const pick = ({ target }) =>
    target.validity.valid && (location.hash = userLink(user, "day", { on: target.value }));
  const aside = html`<span class="dim grow">${live.data && summary(live.data)}</span>
    <div class="row">
      ${on && html`<a class="button" href=${userLink(user)}>Today</a>`}
      <a class="button square" data-key="[" aria-label="The day before" href=${link(-1)}><${Icon} name="left" /></a>
      <input type="date" aria-label="Day" min="2000-01-01" required value=${date} onChange=${pick} />
      <a class="button square" data-key="]" aria-label="The day after" href=${link(1)}><${Icon} name="right" /></a>
    </div>`;
  return html`<${Card} title=${date ? longDate(date, "UTC") : "Today"} aside=${aside}>
    <${Loaded} live=${live}>${(day) => html`<${Timeline} user=${user} day=${day} />`}<//>
  <//>`;
}
