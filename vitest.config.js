import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

/** These start real peers, whose failure detectors would notice a simulator hogging the machine, so they run after. */
const WITH_PROCESSES = ["test/{cli,dashboard,e2e,tools/testing}/**/*.test.ts"];

export default defineConfig({
  test: {
    // Vitest leaves one core free, which on two would double the time.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    testTimeout: 60_000,
    hookTimeout: 60_000,
    projects: [
      { extends: true, test: { name: "in-process", include: ["test/**/*.test.ts"], exclude: WITH_PROCESSES } },
      {
        extends: true,
        test: { name: "processes", include: WITH_PROCESSES, testTimeout: 120_000, sequence: { groupOrder: 1 } },
      },
    ],
  },
});
