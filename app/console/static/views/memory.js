// A user's memory files, each version of one, and what that version changed.
import { act, query, url, useLive } from "../api.js";
import { count, dated } from "../format.js";
import { Icon } from "../icons.js";
import { html } from "../lib.js";
import { runLink, userLink } from "../routes.js";
import { Action, Badge, Card, Empty, Loaded, Paged, When } from "../ui.js";

const AUTHORS = { run: "a run", dream: "a dream", operator: "the operator", user: "the user" };
const MOST_PAIRS = 1_000_000;

const short = (path) => path.replace(/^\/memories\//, "");
const lines = (text) => (text ? text.replace(/\n$/, "").split("\n") : []);

/** `[mark, line]`, by the longest common subsequence. Between huge texts, all has changed. */
function changes(old, next) {
  const width = next.length + 1;
  const small = old.length * next.length <= MOST_PAIRS;
  const common = new Uint16Array(small ? (old.length + 1) * width : 0);
  const at = (i, j) => common[i * width + j] ?? 0;
  for (let i = small ? old.length - 1 : -1; i >= 0; i--) {
    for (let j = next.length - 1; j >= 0; j--) {
      common[i * width + j] =
        old[i] === next[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    }
  }
  const found = [];
  for (let i = 0, j = 0; i < old.length || j < next.length;) {
    if (old[i] === next[j]) (found.push(["div", old[i++]]), j++);
    else if (i < old.length && (j === next.length || at(i + 1, j) >= at(i, j + 1)))
      found.push(["del", old[i++]]);
    else found.push(["ins", next[j++]]);
  }
  return found;
}

function Version({ user, version, before, isLatest }) {
  const { id, revision } = version;
  const file =
    url`/users/${user}/memory/files/` + short(id).split("/").map(encodeURIComponent).join("/");
  const live = useLive(query(file, { revision }), 0);
  const earlier = useLive(before && query(file, { revision: before.revision }), 0);
  const restore = () =>
    act("POST", query(url`/users/${user}/memory/restore`, { path: id, revision })).then(
      () => "Restored",
    );
  const aside = html`<div class="row">
    ${version.tainted && html`<${Badge} tone="wait">written after untrusted text<//>`}
    ${version.run && html`<a href=${runLink(user, version.run)}>Its run</a>`}
    ${
      !isLatest &&
      !version.deleted &&
      html`<${Action} label="Restore" title="Restore ${short(id)} as of ${dated(version.at)}?" run=${restore}>
      <p>It is written as a new version, so nothing is lost.</p>
    <//>`
    }
  </div>`;
  return html`<${Card} title=${short(id)} aside=${aside}>
    <${Loaded} live=${before && !earlier.data && !earlier.error ? {} : live}>
      ${({ text }) => html`<div class="diff">
        ${changes(lines(earlier.data?.text ?? text), lines(text)).map(([Mark, line]) => html`<${Mark}>${line || " "}<//>`)}
      </div>`}
    <//>
  <//>`;
}

function History({ user, path, revision }) {
  const live = useLive(query(url`/users/${user}/memory/versions`, { path, limit: 1000 }));
  return html`<${Loaded} live=${live}>
    ${({ items }) => {
      const place = Math.max(
        0,
        items.findIndex((each) => each.revision === revision),
      );
      const row = (each, n) =>
        html`<a key=${each.revision} data-row aria-current=${n === place ? "true" : null}
          href=${userLink(user, "memory", { path, revision: each.revision })}>
          <span>${each.deleted ? "Deleted" : "Written"} by ${AUTHORS[each.by]}</span>
          <small class="dim"><${When} time=${each.at} /> · ${count(each.size)} bytes</small>
        </a>`;
      return html`<div class="with-side">
        <${Version} user=${user} version=${items[place]} before=${items[place + 1]} isLatest=${!place} />
        <${Card} title="History"><div class="list">${items.map(row)}</div><//>
      </div>`;
    }}
  <//>`;
}

export function Memory({ user, parameters: { path, revision } }) {
  // Only the versions name the files that were deleted.
  const recent = useLive(url`/users/${user}/memory/versions?limit=200`);
  const versions = recent.data?.items ?? [];
  const deleted = versions.filter(
    (each) => each.deleted && each === versions.find(({ id }) => id === each.id),
  );
  const chosen = path ?? versions[0]?.id;
  const row = (file) =>
    html`<a key=${file.id} data-row href=${userLink(user, "memory", { path: file.id })} aria-current=${file.id === chosen ? "true" : null}>
      <span><${Icon} name="file" /> ${file.deleted ? html`<s>${short(file.id)}</s>` : short(file.id)}</span>
      <small class="dim">${file.deleted ? "deleted" : file.summary}</small>
    </a>`;
  return html`<${Loaded} live=${recent}>
    ${() =>
      chosen
        ? html`<div class="with-files">
          <${Card} title="Files">
            <${Paged} path=${url`/users/${user}/memory`} icon="file" empty="No file is left.">
              ${(files) => html`<div class="list">${files.map(row)}</div>`}
            <//>
            ${deleted.length > 0 && html`<div class="list">${deleted.map(row)}</div>`}
          <//>
          <div><${History} user=${user} path=${chosen} revision=${revision} /></div>
        </div>`
        : html`<${Card}><${Empty} icon="file">The agent has remembered nothing yet.<//><//>`}
  <//>`;
}
