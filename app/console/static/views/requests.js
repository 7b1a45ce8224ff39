import { act, url } from "../api.js";
import { html, useState } from "../lib.js";
import { runLink } from "../routes.js";
import { Action, Arguments, Badge, Card, Heading, Paged, User, Verbatim, When } from "../ui.js";

export function Request({ request }) {
  // It stays listed until a worker has taken the answer.
  const [answered, setAnswered] = useState(false);
  const { id, user, tool, approver, about } = request;
  const isQuestion = tool === "ask_user";
  const what = isQuestion
    ? html`<${Verbatim} prose whole value=${request.text} />`
    : html`<${Arguments} whole input=${request.input} />`;
  const answer =
    (verb, told) =>
    async ({ text }) => {
      await act("POST", url`/users/${user}/requests/${id}/${verb}`, { text: text || null });
      setAnswered(true);
      return told;
    };
  const actions = html`
    <${Action} label="Deny" kind="danger" title="Deny ${isQuestion ? "the question" : tool} as ${user}?" run=${answer("deny", "Denied")}>
      ${what}<label>Why, for the model (optional) <input name="text" autofocus /></label>
    <//>
    ${
      isQuestion
        ? html`<${Action} label="Answer" kind="primary" title="Answer as ${user}" run=${answer("approve", "Answered")}>
          ${what}<label>Answer <input name="text" autofocus required /></label>
        <//>`
        : html`<${Action} label="Approve" kind="primary" title="Approve ${tool} as ${user}?" run=${answer("approve", "Approved")}>
          <p>It runs once, with exactly these arguments.</p>${what}
        <//>`
    }`;
  return html`<article class="item" data-row tabindex="-1">
    <header>
      <div>
        <h3>${isQuestion ? "A question" : html`<code>${tool}</code>`} for <${User} id=${user} /></h3>
        <small class="dim">
          Expires <${When} time=${request.expires} /> · <a href=${runLink(about || user, request.run)}>${about ? `${about}'s run` : "its run"}</a>
        </small>
      </div>
      <div class="row">
        ${
          approver
            ? html`<${Badge} tone="wait">waits for ${approver}<//>`
            : answered
              ? html`<${Badge} tone="good">answered<//>`
              : actions
        }
      </div>
    </header>
    ${what}
  </article>`;
}

export const Requests = ({ user }) =>
  html`<${Card}>
    <${Paged} path=${user ? url`/users/${user}/requests` : "/requests"} icon="request" empty="Nothing waits for an answer.">
      ${(requests) => requests.map((each) => html`<${Request} key="${each.user} ${each.id}" request=${each} />`)}
    <//>
  <//>`;

export const RequestsPage = () =>
  html`<${Heading} title="Requests" about="Calls and questions that wait for an answer, soonest to expire first." />
    <${Requests} />`;
