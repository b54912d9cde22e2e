import { describeFailures, type Measurement } from "../src/tools/bench/measurement.js";

/** For a benchmark whose figures mean nothing if a request failed. */
export function flawless<Result extends Measurement>(measurement: Result): Result {
  if (measurement.errors > 0) throw new Error(describeFailures(measurement).join("\n"));
  return measurement;
}
