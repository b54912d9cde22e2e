import { Redis } from "ioredis";

/** `WAIT` holds up its connection. Fewer are slower, and more no faster. */
const WRITING_CONNECTIONS = 8;

/**
 * One primary. Each turn's reads leave in one write to a socket, and so do its writes, followed by one `WAIT 1` so that
 * two copies have them. Corking the socket is faster than ioredis's pipelines, and far faster than its automatic ones.
 */
export class Shard {
  private readonly reader: Redis;
  private readonly writers: Redis[];
  private turns = 0;
  private isReading = false;
  private writing: { readonly writer: Redis; readonly copied: () => Promise<unknown> } | undefined;

  constructor(port: number) {
    this.reader = new Redis(port, "127.0.0.1");
    this.writers = Array.from({ length: WRITING_CONNECTIONS }, () => new Redis(port, "127.0.0.1"));
  }

  async connected(): Promise<void> {
    await Promise.all([this.reader, ...this.writers].map((connection) => connection.ping()));
  }

  /** For a lone caller, which has nobody to wait for. */
  getAtOnce(key: string): Promise<unknown> {
    return this.reader.get(key);
  }

  get(key: string): Promise<unknown> {
    if (!this.isReading) {
      this.isReading = true;
      corkForTurn(this.reader, () => {
        this.isReading = false;
      });
    }
    return this.reader.get(key);
  }

  set(key: string, value: string): Promise<unknown> {
    if (!this.writing) {
      const writer = this.writers[this.turns++ % WRITING_CONNECTIONS] as Redis;
      let waited: Promise<unknown>;
      this.writing = { writer, copied: () => waited };
      corkForTurn(writer, () => {
        this.writing = undefined;
        waited = writer.wait(1, 0);
      });
    }
    return this.writing.writer.set(key, value).then(this.writing.copied);
  }
}

function corkForTurn({ stream }: Redis, atTheEnd: () => void): void {
  stream.cork();
  setImmediate(() => {
    atTheEnd();
    stream.uncork();
  });
}
