import type { ChildProcess } from "node:child_process";
import { RingletError } from "../../base/errors.js";
import type { Answer, Orders } from "./peer-main.js";

/** Enough for a stack trace. */
const MAX_OUTPUT_CHARS = 4000;

/** One run of a peer, from its start to its exit. */
export class PeerProcess {
  /** Resolves when it has ended: with its last words, if it ended badly and not by `kill`. */
  readonly exited: Promise<string | undefined>;
  private readonly waiting = new Map<number, (answer: Answer) => void>();
  private orders = 0;
  private killed = false;

  constructor(private readonly child: ChildProcess) {
    let output = "";
    child.stderr?.setEncoding("utf8").on("data", (text) => {
      output = (output + text).slice(-MAX_OUTPUT_CHARS);
    });
    child.on("message", (answer: Answer) => this.waiting.get(answer.id)?.(answer));
    child.on("error", (error) => {
      output += error.message;
    });
    this.exited = new Promise((resolve) => {
      child.once("close", (code, signal) =>
        resolve(this.killed || code === 0 ? undefined : `${signal ?? `Exit code ${code}`}. ${output}`.trim()),
      );
    });
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  async order<Name extends keyof Orders>(
    name: Name,
    ...[argument]: Parameters<Orders[Name]>
  ): Promise<Awaited<ReturnType<Orders[Name]>>> {
    const id = ++this.orders;
    const answered = new Promise<Answer>((resolve) => this.waiting.set(id, resolve));
    // A failure to send shows as the exit that caused it.
    this.child.send({ id, name, argument }, () => {});
    const answer = await Promise.race([answered, this.exited]);
    this.waiting.delete(id);
    if (typeof answer !== "object")
      throw new RingletError("unavailable", `The peer's process ended. ${answer ?? ""}`.trim());
    if (answer.error) throw new RingletError(answer.error.code, answer.error.message);
    return answer.result as Awaited<ReturnType<Orders[Name]>>;
  }

  signal(signal: "SIGSTOP" | "SIGCONT" | "SIGKILL"): void {
    this.killed ||= signal === "SIGKILL";
    this.child.kill(signal);
  }
}
