import { count, span, usd } from "../format.js";
import { html } from "../lib.js";
import { runLink } from "../routes.js";
import { Card, Choices, Heading, Outcome, Paged, Table, User, When } from "../ui.js";

/** A `brief` table has the run's "cost" or its "cause", and no more. */
export function RunTable({ runs, brief }) {
  const columns = [
    ["Outcome", (run) => html`<${Outcome} of=${run.outcome} />`],
    ["User", (run) => html`<${User} id=${run.user} />`],
    brief !== "cost" && [
      "Cause or tools",
      (run) => run.cause || [...new Set(run.tools)].join(", "),
      "wide dim",
    ],
    !brief && ["Tokens", (run) => count(run.input_tokens + run.output_tokens), "number"],
    brief !== "cause" && ["Took", (run) => span(run.seconds * 1000), "number"],
    brief !== "cause" && ["Cost", (run) => usd(run.usd), "number"],
    ["Began", (run) => html`<${When} time=${run.began} />`, "number dim"],
  ];
  return html`<${Table} items=${runs} columns=${columns} link=${(run) => runLink(run.user, run.id)} />`;
}

export function RunsPage({ parameters: { failed } }) {
  const options = [
    ["All", "#/runs", !failed],
    ["Failed", "#/runs?failed=true", failed],
  ];
  const listing = failed
    ? {
        path: "/runs?failed=true",
        icon: "request",
        empty: "No run has failed.",
      }
    : { path: "/runs", icon: "moon", empty: "No run has ended yet." };
  return html`<${Heading} title="Runs" about="Everyone's ended runs, newest first.">
      <${Choices} label="Outcome" options=${options} />
    <//>
    <${Card}><${Paged} ...${listing}>${(runs) => html`<${RunTable} runs=${runs} />`}<//><//>`;
}
