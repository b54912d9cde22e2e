import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import { clusterMapSchema } from "../ring/map-schema.js";
import { type Call, nothing, packed } from "../transport/call.js";

const foundedCodec = packed(v.object({ cluster: v.string(), founder: v.string() }));

export interface Founded {
  readonly cluster: string;
  /** The address of the peer that founded it. */
  readonly founder: string;
}

export const initCall: Call<void, Founded> = {
  code: 101,
  name: "init",
  audience: "admin",
  timeoutMs: TIMEOUT_MS.mapChange,
  request: nothing,
  reply: foundedCodec,
};

export const foundCall: Call<void, Founded> = { ...initCall, code: 102, name: "found", audience: "join" };

const candidateSchema = v.object({
  id: v.string(),
  address: v.string(),
  zone: v.string(),
  weight: v.pipe(v.number(), v.finite(), v.gtValue(0)),
  replace: v.optional(v.string()),
});

export type Candidate = v.InferOutput<typeof candidateSchema>;

export const joinCall: Call<Candidate, ClusterMap> = {
  code: 100,
  name: "join",
  audience: "join",
  timeoutMs: TIMEOUT_MS.join,
  request: packed(candidateSchema),
  reply: packed(clusterMapSchema),
};

export const locateCall: Call<void, { address?: string | undefined }> = {
  code: 103,
  name: "locate",
  audience: "join",
  request: nothing,
  reply: packed(v.object({ address: v.optional(v.string()) })),
};
