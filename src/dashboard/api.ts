/** A frozen peer accepts a request and never answers it. */
const TIMEOUT_MS = 12_000;

/** Rejects with the peer's own message, if it gave one. */
export async function read<Answer>(path: string): Promise<Answer> {
  // Relative, for a proxy with a prefix; but not to the page's URL, which `fetch` refuses if it holds a password.
  const url = new URL(`v1/${path}`, location.origin + location.pathname);
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  // A proxy's own error page is not JSON.
  const body = await response.json().catch(() => undefined);
  throw new Error(body?.error?.message ?? `The answer had status ${response.status}`);
}

/** Runs `refresh` again and again, never twice at once, and not while the page is hidden. */
export async function poll(pauseMs: number, refresh: () => Promise<void>): Promise<never> {
  for (;;) {
    if (!document.hidden) await refresh();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
