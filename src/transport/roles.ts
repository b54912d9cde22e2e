import { RingletError } from "../base/errors.js";
import type { Audience } from "./call.js";
import type { Channel, Role } from "./network.js";

const AUDIENCES_OF_ROLE: Record<Role, readonly Audience[]> = {
  client: ["client"],
  admin: ["client", "admin"],
  peer: ["client", "admin", "join", "member"],
};

const AUDIENCES_OF_CHANNEL: Record<Channel, readonly Audience[]> = {
  client: ["client", "admin"],
  join: ["client", "admin", "join"],
  gossip: AUDIENCES_OF_ROLE.peer,
  data: AUDIENCES_OF_ROLE.peer,
  bulk: AUDIENCES_OF_ROLE.peer,
};

/** The calls that a link may make. Without secrets there is no role, and the channel alone decides. */
export function audiencesOf(channel: Channel, role: Role = "peer"): readonly Audience[] {
  return AUDIENCES_OF_CHANNEL[channel].filter((audience) => AUDIENCES_OF_ROLE[role].includes(audience));
}

/** A link on a members' channel is trusted with replies too. An operator needs `join` to reach a peer with `init`. */
export function checkChannel(channel: Channel, role: Role): void {
  if (role === "peer" || channel === "client" || (channel === "join" && role === "admin")) return;
  const needed = channel === "join" ? "A peer needs the peer secret, and init an admin token" : "It is for peers alone";
  throw new RingletError("unauthorized", `The ${role} token does not open the ${channel} channel. ${needed}`);
}

export function notAllowed({ name, audience }: { name: string; audience: Audience }): RingletError {
  const message = audience === "admin" ? `${name} needs an admin token` : `Only peers may call ${name}`;
  return new RingletError("unauthorized", message);
}
