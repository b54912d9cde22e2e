import type { Registry } from "prom-client";
import { type Endpoint, endpoint } from "./endpoint.js";
import { send } from "./replies.js";

/** Node's monitors cannot be stopped, so all the peers of one process share them. */
let ofProcess: Registry | undefined;

export const getMetrics: Endpoint = endpoint({}, async ({ response, local }) => {
  // The library is CommonJS, and once it is joined into the build, only its default export is there.
  const { AggregatorRegistry, Registry, collectDefaultMetrics } = (await import("prom-client")).default;
  if (!ofProcess) {
    // Not the library's global registry, which belongs to the application that this peer may be running in.
    ofProcess = new Registry();
    collectDefaultMetrics({ register: ofProcess });
  }
  const own = AggregatorRegistry.aggregate([
    (await local.metrics()).map((metric) => ({ ...metric, aggregator: "first" })),
  ]);
  const registry = Registry.merge([own as Registry, ofProcess]);
  send(response, 200, ["Cache-Control", "no-store"], registry.contentType, await registry.metrics());
});
