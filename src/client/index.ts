export { type ErrorCode, RingletError } from "../base/errors.js";
export type { Log } from "../base/log.js";
export type { ValueKind } from "../model/content.js";
export type { DamageReport, PeerVerification, Verification } from "../protocol/damage.js";
export type { HotReport, HotSpot } from "../protocol/hot-report.js";
export type { RebalancePlan, RebalanceProgress, Recovery } from "../protocol/rebalance-reports.js";
export type { IndexStatus, MemberStatus, Status } from "../protocol/status.js";
export type { Key, SortKey } from "../ring/keys.js";
export type { TableRequest } from "../ring/table-request.js";
export type { CallTrace } from "./calls.js";
export type { Change, ChangesOptions } from "./changes/changes.js";
export type { PatchRequest } from "./commands.js";
export { type ConnectOptions, connect } from "./connect.js";
export type { CreateTableOptions, Database } from "./database.js";
export type { Location, PeerInfo, RangeInfo, TableInfo } from "./descriptions.js";
export type { Codec, FormatOptions } from "./format.js";
export type { IndexOptions } from "./indexes.js";
export { ConflictError, type Item, type ListedItem, type RawItem } from "./items.js";
export { JsonNumber } from "./json/numbers.js";
export type { Bounds, Where } from "./listing/conditions.js";
export type { FindOptions } from "./listing/find.js";
export type { Explanation, Listing, Page } from "./listing/listing.js";
export type { QueryOptions, ScanOptions } from "./listing/ranges.js";
export type { LockOptions } from "./lock/acquire.js";
export type { Lock } from "./lock/lock.js";
export type { Operator } from "./operator.js";
export type {
  CallOptions,
  DeleteOptions,
  GetOptions,
  IncrementOptions,
  PatchOptions,
  PutOptions,
  TouchOptions,
  UpdateOptions,
} from "./options.js";
export type { RepairOptions, RepairProgress } from "./repair.js";
export { type Schema, SchemaError, type SchemaIssue } from "./schema.js";
export type { WriteResult } from "./session/quorum-operations.js";
export type { Table } from "./table.js";
export { TransactionError, type TransactionFailure } from "./transaction/failures.js";
export type { TransactionTable } from "./transaction/table.js";
export type { Transaction, TransactionOptions } from "./transaction/transaction.js";
export { KEEP, REMOVE } from "./update.js";
export type { VerifyOptions } from "./verify.js";
export type { Feed } from "./watch/feed.js";
export type { WatchedItem, WatchOptions } from "./watch/watch.js";
