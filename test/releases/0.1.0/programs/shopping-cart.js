// A shopping cart on a sloppy quorum table: it takes changes on both sides of a partition, and keeps them all.
// With a cluster running ("npm start"): node examples/shopping-cart.js
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { connect } from "ringlet/client";

// A cart only grows, so merging is a union. Taking an item out records which additions it undoes:
// if it were just left out, a merge with an older copy would bring it back.
const EMPTY = { added: {}, removed: [] };

function merge(carts) {
  return {
    added: Object.assign({}, ...carts.map((cart) => cart.added)),
    removed: [...new Set(carts.flatMap((cart) => cart.removed))],
  };
}

function linesOf({ added, removed }) {
  return Object.entries(added).filter(([id]) => !removed.includes(id));
}

export async function openCarts(db) {
  const carts = await db.createTable("carts", { sloppy: true });
  const record = (user, changeTo) => carts.update(user, (cart = EMPTY) => merge([cart, changeTo(cart)]), { merge });
  return {
    add: (user, product) => record(user, () => ({ ...EMPTY, added: { [randomUUID()]: product } })),
    remove: (user, product) =>
      record(user, (cart) => ({
        ...EMPTY,
        removed: linesOf(cart).flatMap(([id, held]) => (held === product ? id : [])),
      })),
    async list(user) {
      const cart = (await carts.get(user, { merge }))?.value ?? EMPTY;
      return linesOf(cart)
        .map(([, product]) => product)
        .sort();
    },
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const db = await connect(process.env.RINGLET_PEER);
  const carts = await openCarts(db);
  await Promise.all(["guitar", "strings", "capo"].map((product) => carts.add("ada", product)));
  await carts.remove("ada", "capo");
  console.log((await carts.list("ada")).join(", "));
  await db.close();
}
