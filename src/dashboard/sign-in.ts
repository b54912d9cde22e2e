import { explained, keepToken, Refusal, readText } from "./api.js";
import { byId } from "./elements.js";
import { draw } from "./page.js";
import { refreshAll } from "./refresh.js";
import { state } from "./state.js";

export function listenForSignIn(): void {
  const input = byId<HTMLInputElement>("token");
  byId("unencrypted").hidden = isSecureContext;
  byId("sign-out").addEventListener("click", () => {
    keepToken(undefined);
    // Or what the token was shown would stay in the hidden parts of the page.
    location.reload();
  });
  byId("sign-in").addEventListener("submit", async (event) => {
    event.preventDefault();
    const token = input.value.trim();
    state.signIn = "";
    draw(state);
    state.signIn = faultIn(token) ?? (await refusalOf(token));
    if (state.signIn === undefined) {
      input.value = "";
      keepToken(token);
      refreshAll();
    } else input.select();
    draw(state);
    if (state.signIn === undefined) byId("content").focus();
  });
}

function faultIn(token: string): string | undefined {
  if (token === "") return "Enter a token.";
  if (/\s/.test(token)) return "That is more than one word. From a line of the secret file, enter only the second.";
  // A header cannot carry these, and a token that was copied from a page often ends in an ellipsis.
  return /[^!-~]/.test(token)
    ? "That has a character that no token has. Copy it again from the secret file."
    : undefined;
}

async function refusalOf(token: string): Promise<string | undefined> {
  const answer = await readText("status", token).catch(explained);
  if (!(answer instanceof Error)) return undefined;
  if (answer instanceof Refusal && answer.needsToken) {
    return "That token is not in this peer's secret file. Check that it is whole, and that it is this cluster's.";
  }
  return `The token could not be checked. ${answer.message}.`;
}
