// A store for express-session. No request that is still running at a logout can bring the session back.
import session from "express-session";

export class RingletStore extends session.Store {
  #table;
  /** Sessions that have been in the table. If one is missing from it now, it has ended. */
  #stored = new WeakSet();

  static async open(db) {
    return new RingletStore(await db.createTable("sessions", { strong: true }));
  }

  constructor(table) {
    super();
    this.#table = table;
  }

  get(id, done) {
    this.#table.get(id).then((item) => done(null, item?.value), done);
  }

  createSession(request, data) {
    const loaded = super.createSession(request, data);
    this.#stored.add(loaded);
    return loaded;
  }

  set(id, data, done = () => {}) {
    const guard = this.#stored.has(data) ? { if: { cookie: { exists: true } } } : {};
    this.#table.put(id, JSON.parse(JSON.stringify(data)), { ttl: ttlOf(data), ...guard }).then(
      () => {
        this.#stored.add(data);
        done();
      },
      (error) => done(error.code === "condition-failed" ? null : error),
    );
  }

  touch(id, data, done = () => {}) {
    this.#table.touch(id, { ttl: ttlOf(data) }).then(() => done(), done);
  }

  destroy(id, done = () => {}) {
    this.#table.delete(id).then(() => done(), done);
  }
}

function ttlOf({ cookie }) {
  return cookie.expires ? `${Math.max(1, new Date(cookie.expires) - Date.now())}ms` : "1d";
}
