// A URL shortener on two strong tables: no code is ever given out twice, and every click is counted once.
// With a cluster running ("npm start"): node examples/url-shortener.js
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { connect } from "ringlet/client";

const MAX_URL_BYTES = 2048;

export async function openShortener(db, newCode = () => randomBytes(3).toString("base64url")) {
  const links = await db.createTable("links", { strong: true });
  const clicks = await db.createTable("clicks", { strong: true });
  return {
    async shorten(url) {
      for (;;) {
        const code = newCode();
        try {
          await links.put(code, url, { ifAbsent: true });
          return code;
        } catch (error) {
          if (error.code !== "condition-failed") throw error;
        }
      }
    },
    async follow(code) {
      const link = await links.get(code);
      if (link) await clicks.increment(code);
      return link?.value;
    },
    countClicks: async (code) => (await clicks.get(code))?.value ?? 0,
  };
}

/** POST / with a URL as the body, GET /CODE and GET /CODE/clicks. */
export function serve(shortener) {
  async function answer(request) {
    const [, code, detail] = request.url.split("/");
    if (request.method === "POST") {
      const body = Number(request.headers["content-length"]) <= MAX_URL_BYTES ? await text(request) : "";
      const url = /^https?:/.test(body) && URL.parse(body);
      if (!url) return { status: 400, body: "Send an http or https URL of up to 2 KiB" };
      return { status: 201, body: await shortener.shorten(url.href) };
    }
    if (code && detail === "clicks") return { status: 200, body: await shortener.countClicks(code) };
    const location = code && (await shortener.follow(code));
    return location ? { status: 302, body: location, location } : { status: 404, body: "No such link" };
  }
  return createServer(async (request, response) => {
    const { status, body, ...headers } = await answer(request).catch(({ message }) => ({ status: 503, body: message }));
    response.writeHead(status, { ...headers, "content-type": "text/plain; charset=utf-8" }).end(`${body}\n`);
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  serve(await openShortener(await connect(process.env.RINGLET_PEER))).listen(8080, "127.0.0.1");
  console.log("Try: curl -d https://example.com 127.0.0.1:8080");
}
