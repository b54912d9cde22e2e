import { checkPosition } from "../ring/position.js";
import { type Call, nothing } from "../transport/call.js";
import { type Addressed, OWNER_TRIPS } from "./items.js";

/** Reminds a key's owner of the work in its record. The answer says only that the owner has read the record. */
export const finishCall: Call<Addressed, void> = {
  code: 200,
  name: "finish-work",
  audience: "member",
  onwardTrips: OWNER_TRIPS,
  request: {
    write: (writer, { position, hops }) => writer.latin1(position).u8(hops),
    read: (reader) => ({ position: checkPosition(reader.latin1()), hops: reader.u8() }),
  },
  reply: nothing,
};
