import type { Location, RangeInfo, TableInfo } from "../client/descriptions.js";
import type { HotReport } from "../protocol/hot-report.js";
import type { RebalanceProgress } from "../protocol/rebalance-reports.js";
import type { Status } from "../protocol/status.js";
import type { Item, Page } from "./items.js";
import { type View, viewInUrl } from "./view.js";

/** Status is asked for every second, and one silent member delays its answer by half a second more. */
export const STALE_MS = 2500;

/** A part that could not be fetched holds the reason. */
export type Fetched<Part> = Part | Error | undefined;

export interface Watched {
  /** The states that the page has seen, the newest first. */
  readonly seen: readonly { readonly item: Item; readonly at: Date }[];
  /** Why the newest may be out of date. */
  readonly failure?: Error | undefined;
}

/** What the peer has told the page. */
interface Answers {
  status?: Status;
  answeredAt?: Date;
  /** Why the status is out of date. */
  lostContact?: string | undefined;
  tables?: readonly TableInfo[];
  ranges?: Fetched<readonly RangeInfo[]>;
  moves?: Fetched<RebalanceProgress>;
  hot?: Fetched<HotReport>;
  location?: Fetched<Location>;
  list?: Fetched<Page>;
  watched?: Watched | undefined;
}

/** All that the page shows. */
export interface State {
  view: View;
  answers: Answers;
  /** Present while a token is needed: what was wrong with the last, or "". */
  signIn?: string | undefined;
  filter: string;
  pointedPeer?: string | undefined;
  pointedRange?: number | undefined;
}

export const state: State = { view: viewInUrl(), answers: {}, filter: "" };

export function known<Part>(part: Fetched<Part>): Part | undefined {
  return part instanceof Error ? undefined : part;
}

/** A token may be limited to tables other than `default`. */
export function chosenTable({ view, answers: { tables = [] } }: State): string | undefined {
  return view.table ?? (tables.find(({ name }) => name === "default") ?? tables[0])?.name;
}

export function chosenInfo(state: State): TableInfo | undefined {
  const table = chosenTable(state);
  return state.answers.tables?.find(({ name }) => name === table);
}
