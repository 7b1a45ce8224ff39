// A run: its figures, its steps, and what to do about it.
import { url, useLive, useSession } from "../api.js";
import { count, exact, percent, quoted, span, toneOf, usd, words } from "../format.js";
import { Icon } from "../icons.js";
import { html, useEffect, useState } from "../lib.js";
import { runLink } from "../routes.js";
import { Badge, Card, Command, Empty, Heading, Loaded, Outcome, User } from "../ui.js";
import { Steps, callsOf, unframed } from "./steps.js";

const MEANINGS = {
  step_limit: "The run made as many model calls as its budget allows, and was not done.",
  time_limit: "The run took as long as its budget allows, and was not done.",
  run_budget: "The run reached the most that one run may cost.",
  day_budget: "The day's money was spent.",
  month_budget: "The month's money was spent.",
  cannot_tell: "The model said that it could not give the result.",
  check_failed: "The result did not meet its output contract.",
  refused: "The model refused.",
  too_long: "A reply was cut off twice, or the task does not fit the context window.",
  no_answer: "The model's reply was empty twice while someone waited.",
  model_error: "The model's API rejected the request.",
  crashed: "The run kept killing its worker.",
};

/** The first of the tools' errors, each once: later ones tend to follow from them. */
function firstErrors(steps) {
  const calls = callsOf(steps);
  const errors = steps
    .filter(({ kind, fields }) => kind === "returned" && fields.error)
    .map(({ fields }) => [calls.get(fields.call)?.name ?? "tool", unframed(fields.content)])
    // The calls that the run's end cut off are its effect, and not its cause.
    .filter(([, text]) => !text.startsWith("Not run:"));
  return [...new Set(errors.map(([name, text]) => `${name}: ${text.slice(0, 400)}`))].slice(0, 3);
}

function Failure({ outcome, cause, steps, command }) {
  const errors = firstErrors(steps);
  return html`<section class="failure" aria-label="Why it failed">
    <h2><${Icon} name="alert" />${MEANINGS[outcome] ?? `The run ended in ${words(outcome)}.`}</h2>
    ${cause && html`<pre class="code">${cause}</pre>`}
    ${errors.length > 0 && html`<p>Before that, tools failed:</p><pre class="code">${errors.join("\n")}</pre>`}
    ${command && html`<p>Turn this run into an eval case:</p><${Command} text=${command} />`}
  </section>`;
}

function Facts({ run: { id, user, thread, ended, steps } }) {
  const began = ended?.began ?? steps[0]?.fields.at;
  const facts = [
    ["Id", html`<code>${id}</code>`],
    ["User", html`<${User} id=${user} />`],
    ["Thread", thread],
    ["Began", began && exact(began)],
    ...(ended
      ? [
          ["Took", span(ended.seconds * 1000)],
          ["Cost", usd(ended.usd)],
          ["Model", ended.model],
          ["Model calls", count(ended.steps)],
          [
            "Tokens in",
            `${count(ended.input_tokens)}, ${percent(ended.cached_tokens / (ended.input_tokens || 1))} cached`,
          ],
          ["Tokens out", count(ended.output_tokens)],
          ["Version", html`<code>${ended.version}</code>`],
          [
            "Job of",
            ended.parent &&
              html`<a href=${runLink(user, ended.parent)}><code>${ended.parent}</code></a>`,
          ],
        ]
      : []),
  ];
  return html`<dl class="facts">
    ${facts.map(([name, value]) => value && html`<dt>${name}</dt><dd>${value}</dd>`)}
  </dl>`;
}

function Detail({ run }) {
  const { agent } = useSession();
  const { id, user, ended, steps } = run;
  const outcome = ended?.outcome ?? steps.at(-1)?.fields.outcome;
  const failed = toneOf(outcome) === "bad";
  const which = `${id} --user=${quoted(user)} --agent=${agent.id}`;
  const items = steps.flatMap(({ fields }) => fields.items ?? []);
  // A case cannot begin with an answer or a job.
  const isCase =
    ended && steps.length > 0 && items.every(({ type }) => ["arrived", "fired"].includes(type));
  const command = isCase && `reveil case ${which} > run-${id}.yaml`;
  return html`<${Heading} title="Run" above=${html`<a href="#/users">Users</a> / <${User} id=${user} />`}>
      ${ended?.flagged && html`<${Badge} tone="bad">the judge blocked a call<//>`}
      <${Outcome} of=${outcome} />
    <//>
    ${failed && html`<${Failure} outcome=${outcome} cause=${ended?.cause} steps=${steps} command=${command} />`}
    <div class="with-side">
      <${Card} title="Steps">
        ${
          steps.length
            ? html`<${Steps} run=${run} />`
            : html`<${Empty} icon="file">No journal of this run is kept.<//>`
        }
      <//>
      <div class="stack">
        <${Card} title="About"><${Facts} run=${run} /><//>
        ${
          ended &&
          steps.length > 0 &&
          html`<${Card} title="In a terminal"><div class="inside stack">
          ${command && !failed && html`<p class="dim">Make it an eval case</p><${Command} text=${command} />`}
          <p class="dim">Play it again</p><${Command} text="reveil replay ${which}" />
        </div><//>`
        }
      </div>
    </div>`;
}

export function Run({ user, id }) {
  const [over, setOver] = useState(false);
  const live = useLive(url`/runs/${id}?user=${user}`, over ? 0 : 1000);
  const final = Boolean(live.data?.ended) || live.error?.status === 404;
  useEffect(() => setOver(final), [final]);
  return html`<${Loaded} live=${live}>${(run) => html`<${Detail} run=${run} />`}<//>`;
}
