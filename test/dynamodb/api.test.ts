// The real SDK against one cluster of three peers and a gateway. Each part is in a file of `api/`.
import { describe } from "vitest";
import { connect, startGateway } from "../../src/index.js";
import { sandbox } from "../server/peers.js";
import { itemTests } from "./api/items.js";
import { listingTests } from "./api/listings.js";
import { streamTests } from "./api/streams.js";
import { tableTests } from "./api/tables.js";
import { transactionTests } from "./api/transactions.js";
import { wireTests } from "./api/wire.js";
import { sdkFor, streamsFor, unluckySdk } from "./sdk.js";

const box = sandbox();
const peers = [await box.start()];
for (let more = 0; more < 2; more++) peers.push(await box.start({ join: peers[0].address }));
const addresses = peers.map(({ address }) => address);
const db = box.keep(await connect(addresses));
while (!(await db.status()).settled) await db.listTables();
const gateway = box.keep(await startGateway({ port: 0, join: addresses }));

const world = {
  box,
  db,
  address: addresses[0],
  sdk: sdkFor(addresses[0]),
  viaGateway: sdkFor(gateway.address),
  streams: streamsFor(gateway.address),
  unlucky: unluckySdk(addresses[1], gateway.address),
};

describe("the wire", () => wireTests(world));
describe("tables", () => tableTests(world));
describe("items", () => itemTests(world));
describe("queries and scans", () => listingTests(world));
describe("transactions", () => transactionTests(world));
describe("streams", () => streamTests(world));
