import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request as plainRequest } from "node:http";
import { createServer, request as secureRequest } from "node:https";
import { pipeline } from "node:stream";

const PREFIX = "/ops/ringlet";

/** Serves `origin` over TLS under a path prefix, and nothing outside it. Its `url` lacks the last slash, as a typed one may. */
export async function startProxy(origin: string, { options, ca }) {
  const send = origin.startsWith("https:") ? secureRequest : plainRequest;
  const certificate = { cert: readFileSync(options.tlsCert), key: readFileSync(options.tlsKey) };
  const server = createServer(certificate, (request, response) => {
    const { url, method, headers } = request;
    if (!url.startsWith(PREFIX)) return void response.writeHead(404).end();
    const path = url.slice(PREFIX.length).replace(/^\/?/, "/");
    const onward = send(origin, { path, method, headers, ca, agent: false }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pipeline(answer, response, () => {});
    });
    onward.on("error", () => (response.headersSent ? response.destroy() : response.writeHead(502).end("Bad Gateway")));
    response.on("close", () => onward.destroy());
    onward.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `https://127.0.0.1:${server.address().port}${PREFIX}`,
    close: () => server.close().closeAllConnections(),
  };
}
