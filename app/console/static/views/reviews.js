import { act, url } from "../api.js";
import { html } from "../lib.js";
import { runLink } from "../routes.js";
import { Action, Arguments, Card, Editor, Heading, Paged, User, Verbatim, When } from "../ui.js";

function Review({ review: { id, user, version, run, at, channel, text, input } }) {
  const path = url`/users/${user}/reviews/${id}`;
  const accept = (fields) => act("POST", `${path}/accept`, fields).then(() => "Sent");
  const reject = ({ reason }) =>
    act("POST", `${path}/reject`, { reason: reason || null }).then(() => "Rejected");
  const call = input && html`<${Arguments} whole input=${input} />`;
  const message = html`<${Verbatim} prose whole value=${text} />${call}`;
  return html`<article class="item" data-row tabindex="-1">
    <header>
      <div>
        <h3>From ${version} to <${User} id=${user} /></h3>
        <small class="dim"><${When} time=${at} /> · by ${channel}${run && html` · <a href=${runLink(user, run)}>its run</a>`}</small>
      </div>
      <div class="row">
        <${Action} label="Reject" kind="danger" title="Keep this from ${user}?" run=${reject}>
          ${message}<label>Why, for the agent (optional) <input name="reason" autofocus /></label>
        <//>
        <${Action} label="Send" kind="primary" title="Send this to ${user}?" run=${accept}><${Editor} label="The message, which you may edit" name="text" text=${text} />${call}<//>
      </div>
    </header>
    ${message}
  </article>`;
}

export const ReviewsPage = () =>
  html`<${Heading} title="Reviews" about="Messages of a version on trial, which leave only once you send them. Oldest first." />
    <${Card}>
      <${Paged} path="/reviews" icon="message" empty="No message waits for a reviewer.">
        ${(reviews) => reviews.map((each) => html`<${Review} key="${each.user} ${each.id}" review=${each} />`)}
      <//>
    <//>`;
