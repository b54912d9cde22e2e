/** A frozen peer accepts a request and never answers it. */
export const TIMEOUT_MS = 12_000;
const TOKEN_NAME = `ringlet-token ${location.pathname}`;

/** An answer that is an error. `needsToken` if another token, or any at all, would be let in. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly needsToken = false,
  ) {
    super(message);
  }
}

/** A browser may forbid storage. The token then lasts until a reload. */
function withStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

let token = withStorage((storage) => storage.getItem(TOKEN_NAME)) ?? undefined;

export function hasToken(): boolean {
  return token !== undefined;
}

/** Not in a cookie, which the browser would also send to every other port of this host. */
export function keepToken(kept: string | undefined): void {
  token = kept;
  withStorage((storage) => (kept === undefined ? storage.removeItem(TOKEN_NAME) : storage.setItem(TOKEN_NAME, kept)));
}

/** Resolves once the headers of a successful answer have come. Otherwise it rejects with the peer's own message. */
export async function request(path: string, signal: AbortSignal, bearer = token): Promise<Response> {
  // A proxy may serve the page at its prefix with or without the last slash.
  const url = `${location.origin}${location.pathname.replace(/\/$/, "")}/v1/${path}`;
  // The first of these tells the peer not to have the browser open a sign-in box of its own.
  const headers = { "X-Requested-With": "fetch", ...(bearer && { Authorization: `Bearer ${bearer}` }) };
  const response = await fetch(url, { cache: "no-store", headers, signal });
  if (response.ok) return response;
  const { status } = response;
  const body = await response.json().catch(() => undefined);
  const message = body?.error?.message ?? `A proxy in front of the peer answered with status ${status}`;
  throw new Refusal(message, status, status === 401 && response.headers.has("WWW-Authenticate"));
}

export async function readText(path: string, bearer = token): Promise<string> {
  const askedWith = token;
  const text = await request(path, AbortSignal.timeout(TIMEOUT_MS), bearer)
    .then((response) => response.text())
    .catch(explained);
  // What one token may see must not appear after its holder has signed out.
  if (token !== askedWith) throw new Error("The token changed while the peer was answering");
  if (text instanceof Error) throw text;
  return text;
}

export async function read<Answer>(path: string): Promise<Answer> {
  return JSON.parse(await readText(path));
}

/** Each browser has its own words for a failed request, such as "Failed to fetch", and none of them helps. */
export function explained(error: Error): Error {
  if (error instanceof TypeError) return new Error("The peer cannot be reached");
  if (error instanceof DOMException) return new Error(`The peer gave no answer for ${TIMEOUT_MS / 1000} s`);
  if (error instanceof SyntaxError) return new Error("The answer was not a Ringlet peer's");
  return error;
}

/** The rest of the path for one item. */
export function itemPath(table: string, key: string, sort: string | undefined): string {
  // A browser resolves these in a path, however they are encoded.
  if (key === "." || key === "..")
    throw new Refusal(`A browser cannot send the key "${key}": use the command line`, 400);
  const query = sort === undefined ? "" : `?${new URLSearchParams({ sort })}`;
  return `${encodeURIComponent(table)}/${encodeURIComponent(key)}${query}`;
}
