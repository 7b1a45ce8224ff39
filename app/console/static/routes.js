// Places in the console. They are in the fragment, which no server sees.
import { query, url } from "./api.js";

export const userLink = (user, tab = "day", parameters = {}) =>
  query(url`#/users/${user}/${tab}`, parameters);
export const runLink = (user, run) => url`#/users/${user}/runs/${run}`;

export function currentPlace() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const parameters = Object.fromEntries(new URLSearchParams(search));
  try {
    return { path, parts: path.split("/").map(decodeURIComponent), parameters };
  } catch {
    return { path, parts: [path], parameters };
  }
}
