import { state } from "./state.js";

/**
 * Runs `refresh` once in each period, never twice at once, and not while the page is hidden or signed out. The function
 * that it gives asks for a run now.
 */
export function poll(periodMs: number, refresh: () => Promise<void>): () => void {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let isRunning = false;
  let isWanted = false;
  const run = async (): Promise<void> => {
    isWanted = isRunning;
    if (isRunning) return;
    clearTimeout(timer);
    isRunning = true;
    const dueAt = performance.now() + periodMs;
    try {
      if (!document.hidden && state.signIn === undefined) await refresh();
    } finally {
      isRunning = false;
      timer = setTimeout(run, isWanted ? 0 : dueAt - performance.now());
    }
  };
  return () => void run();
}
