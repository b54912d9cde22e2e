import { pino } from "pino";
import type { Log } from "../base/log.js";
import { print } from "./terminal.js";

/** Plain lines on a terminal, and JSON for whatever collects logs. */
export function openLog(level: string): Log {
  const options = { level, formatters: { level: (label: string) => ({ level: label }) } };
  return pino(options, process.stdout.isTTY ? { write: (json) => print(plainLine(json)) } : process.stdout);
}

function plainLine(json: string): string {
  const { time, level, msg, pid: _pid, hostname: _hostname, ...fields } = JSON.parse(json);
  const details = Object.entries(fields).map(([name, value]) => `  ${name}=${JSON.stringify(value)}`);
  return `${new Date(time).toTimeString().slice(0, 8)} ${level.padEnd(5)} ${msg}${details.join("")}`;
}
