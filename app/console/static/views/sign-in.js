import { get, setToken } from "../api.js";
import { html, useEffect, useRef, useState } from "../lib.js";
import { Problem } from "../ui.js";

const REFUSED = new Error("That is neither the operator's token nor the read-only one.");

/** The token alone, also from a pasted line such as `export REVEIL_TOKEN='…'`. */
const bare = (typed) => typed.match(/REVEIL_(?:READ_)?TOKEN=(['"]?)(\S+)\1/)?.[2] ?? typed.trim();

export function SignIn() {
  const [error, setError] = useState(null);
  const field = useRef();
  useEffect(() => field.current.focus(), []);
  async function submit(event) {
    event.preventDefault();
    const token = bare(field.current.value);
    if (!/^[!-~]+$/.test(token)) return setError(REFUSED);
    try {
      await get("/caller", { token });
      setToken(token);
    } catch (failure) {
      setError([401, 403].includes(failure.status) ? REFUSED : failure);
    }
  }
  return html`<main class="door">
    <form class="card" onSubmit=${submit}>
      <img src="console/icon.svg" alt="" />
      <h1>Sign in to Reveil</h1>
      <input hidden autocomplete="username" value="reveil" />
      <label>Token <input ref=${field} type="password" autocomplete="current-password" required /></label>
      ${error && html`<${Problem} error=${error} />`}
      <button class="primary">Sign in</button>
      <p class="about">
        The operator's token, or the read-only one. It is kept for this tab only.
        After <code>reveil up</code>, <code>reveil env</code> prints it.
      </p>
    </form>
  </main>`;
}
