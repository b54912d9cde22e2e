// The durations of the protocols, in milliseconds. A link adds its round trips to the slow ones: see `Calling`.

/** When a caller also asks elsewhere. Shorter hides a slow peer sooner, and repeats more work. */
export const SLOW_MS = {
  replica: 50, // A hedge to one more replica. Above a healthy disk's sync.
  item: 200, // Failover. Long enough for a coordinator to get round a slow replica by itself.
  takeover: 450, // The next replica becomes the owner. Less, and a busy machine causes duels.
  conflicts: 2000, // A second attempt doubles the values held, and a large record is slow without any fault.
  replicaPage: 100, // A page reads many records, so it is allowed more than one item.
  page: 400, // Lets the coordinator get round a replica's slow page first.
  replicaSearch: 200, // A search reads an index as well as the records.
  search: 1000, // Lets the coordinator get round slow searches first.
  topology: 200, // Any peer has the map, and requests may be waiting for it.
  mapOffer: 400, // A proposer stops waiting for a member to store a decided map.
  mapFetch: 100, // A fetch no longer holds up one from another peer.
  report: 500, // One silent peer must not hold up `status`.
  dial: 100, // A frozen peer accepts the connection and never answers.
};

/** When a caller gives up. Shorter reports a failure sooner, and leaves more slow successes in doubt. */
export const TIMEOUT_MS = {
  call: 5000, // For a call that names none. Half of a client's default, which leaves time for a retry.
  handshake: 3000, // Outlasts a lost SYN, which is sent again after a second.
  replica: 3000, // Below a client's, so that the coordinator's explanation is what the client hears.
  mapWait: 1000, // A request waits this long for the map that it was routed by.
  poll: 1000, // For a peer's state, which its caller can do without or ask for again.
  survey: 2000, // For the sizes and load of ranges. A missed one waits for the next.
  vote: 2000, // For a vote or a map, which may have to be synced before the answer.
  countBatch: 3000, // A peer leaves a count to its caller. Above `ownRequest`, and in time to answer the `call`.
  longPoll: 3000, // For calls that wait for progress or for a map before they answer.
  reconcile: 15_000, // Long enough for a few pages on a slow link.
  view: 10_000, // For an operator's view, which may ask every member.
  mapChange: 15_000, // Outlasts `AGREEMENT_MS.change`, so that the proposer's explanation arrives.
  join: 20_000, // A change of the map, and the checks before it.
  ownRequest: 2000, // For a peer's own requests, such as index writes, which background tasks retry.
  relay: 20_000, // A gateway outwaits any caller, so that the caller's own limit is the one that counts.
  readiness: 800, // Short of the second that Kubernetes gives a gateway's probe.
  purgeSurvey: 60_000, // It may read whole ranges.
  purgeLevel: 120_000, // It may reconcile whole ranges.
};

export const LINK_MS = {
  tick: 25, // The grain of slowness, timeouts and round trips. Finer wakes a busy link more often.
  roundTripWindow: 1000, // Shorter follows a slower path sooner; longer is harder for queueing to inflate.
  maxRoundTrip: 400, // More than this is taken for a peer in trouble, not for distance.
  distanceStep: 50, // Peers within one step count as equally near, so that jitter does not split batches.
  keepDistance: 10_000, // A far peer that is passed over gives no measurements, so it is then tried again.
  maxHold: 2, // The latency that a client's frame may pay to gather more requests.
  pingAfter: 75, // Of silence with calls waiting. Shorter finds a dead connection sooner, with more pings.
  minPong: 150, // A pong may take twice as long as the last, and at least this. Less redials busy peers.
  maxPong: 1000, // Or one long pause would hide the next dead connection.
  retest: 500, // Between failed dials to replace a silent link.
  firstBackoff: 25, // After a failed dial. It doubles.
  maxBackoff: 1000, // Longer dials a dead peer less, and finds it back later.
  closeGrace: 250, // A closing socket waits this long for a side that does not answer.
  drainPoll: 5, // The most that polling adds to a drain.
  readerPoll: 10, // How soon a client that has caught up with its replies is served again.
  maxQueued: 1000, // A request that has waited this long is refused, while its caller can still go elsewhere.
};

export const GOSSIP_MS = {
  round: 250, // One probe leaves each round. Shorter finds failures sooner; longer costs an idle peer less.
  suspicion: 800, // Once confirmed. Shorter finds a frozen peer sooner; longer lets a stalled one refute.
  goneSuspicion: 250, // A stalled process keeps its sockets, so one that hung up and refuses dials needs less.
  saveRetry: 500, // Every frame shows the later epoch, so a full disk would be tried as fast as frames come.
  reconnect: 10, // After a link closes, so that the next request finds a new one.
  redial: 1000, // Longer dials absent members and seeds less, and finds them back later.
  joinRetry: 100, // Shorter starts a cluster sooner, with more refused dials.
  joinLimit: 10_000, // With no answer for this long, the seeds' addresses are taken to be wrong.
  twinWait: 300, // A frozen or distant member must not hold up a restart for longer.
  twinRecheck: 2000, // An address that is silent for this long may hold a frozen twin, and is asked again.
};

export const WITNESS_MS = {
  report: 50, // From a sync to its report. A directory that loses only writes this recent is not noticed.
  save: 5000, // From a report to the witness's disk. Shorter forgets less in a crash, with more syncs under load.
};

export const AGREEMENT_MS = {
  change: 10_000, // A change of the map gives up. Longer outlasts more duels, while an operator waits.
  confirm: 2000, // The same for confirming the latest epoch, while a request waits.
  firstBackoff: 10, // After a lost ballot. It doubles, until one proposer has time to finish.
  maxBackoff: 320, // Longer parts more rivals, and leaves the map idle for longer.
  noMajority: 1500, // Outlasts the redial backoff to a voter that has just come back.
  abandoned: 1000, // A map that was accepted and not announced is finished after one to two of these.
  catchUp: 1000, // A voter that is behind may take this long to fetch the map that makes it one.
};

export const REPLICATION_MS = {
  sloppyWait: 100, // For a peer that is already slow. Shorter turns to stand-ins more often.
  lateCopy: 20, // A copy that nobody waits for gathers others for this long. Shorter costs more frames and syncs.
  maxCopiesCall: 10, // Lookups that go to a slow disk would otherwise hold up gossip.
  recountHints: 1000, // Shorter holds hints closer to their limit, with more counting.
  keepReceipt: 60_000, // Well past a client's deadline, so that a retry finds its receipt.
  keepInvocation: 10 * 60_000, // How long a quiet item knows an SDK's call. boto3 makes 10 attempts of up to 60 s each.
  keepBusyInvocation: 10_000, // How long a busy item knows an SDK's call. Longer covers later retries, and slows its writes.
  keepIdempotency: 5 * 60_000, // Longer covers later retries, and makes records larger.
  sweepRest: 60_000, // Between searches for lapsed receipts that hold earlier values. Shorter frees them sooner.
  sweepPage: 1000, // Between the pages of such a search. Shorter takes more time from requests.
  sweepAgain: 86_400_000, // A range that had none is searched again after this long, even if its size is the same.
  workPass: 500, // Between a replica's passes over its notes of unfinished work.
  maxWorkPass: 2500, // The same, while the passes are costly and find nothing.
  noteGrain: 50, // Notes that are made within this time share one stamp.
  workOverdue: 1000, // A note this old has the owner reminded. Shorter disturbs more work that is under way.
  intentPatience: 1000, // A writer waits this long for an intent, and then aborts it. It outlasts a takeover.
  resolveRetry: 100, // After a decision's intents could not all be resolved.
  keepClockReading: 1000, // It is carried forward for this long, so that most writes need no round for it.
  stampLeeway: 500, // How far an origin's clock may lag a peer's and still overtake a stamp at its limit.
};

/** Repair, purges and indexes. Shorter mends sooner, and takes more time from requests. */
export const REPAIR_MS = {
  tick: 200, // Between checks for an anti-entropy round that is due.
  period: 10_000, // Between rounds that nothing asked for. They find what no peer noticed.
  maxOwedWait: 2000, // Before a round that is owed.
  pageBackoff: 20, // Lets an overloaded store make room for the rest of a page.
  orderRetry: 200, // Before an operator's repair starts again, after a new map interrupted it.
  hintTick: 200, // Between checks for hints that can be delivered.
  hintRetry: 1200, // After a delivery fails.
  purgeSurvey: 10_000, // Between counts of dead records.
  purgeRest: 20_000, // A purge changes generations twice, and each change makes the requests in flight retry.
  lazyPurge: 300_000, // A range with few dead records waits this long, to share a purge with others.
  collectRetry: 1000, // After tombstone collection fails.
  maxClockLeap: 3_600_000, // A lone peer doubts a longer leap of its clock, which would purge live items.
  believeLeap: 3_600_000, // A leap that has stood for this long is believed.
  saveClock: 600_000, // Between saves of the time that a leap is measured from.
  indexTick: 100, // Between checks for changes to index.
  indexGather: 30, // Notes gather for this long, since a larger page costs less for each.
  indexRipe: 25, // A deliverer leaves a younger note, whose late copy is yet to reach the last replica.
  indexLateCopy: 250, // It waits this long for a replica that lacks a note. It is well below the next.
  indexStandby: 400, // A replica leaves a change to the one that delivers for this long, or while that one is at work.
  indexRetry: 500, // After work on an index fails.
  saveBackfill: 2000, // A restart repeats at most this much of an index's build.
  maxIndexLag: 1000, // What a healthy cluster promises of a global index.
  mendRetry: 500, // The longest wait between attempts at a lost span.
  acceptWait: 3000, // For accepted spans to serve, before `recover` returns anyway.
  firstRetry: 25, // After a background task with no delay of its own fails. It doubles.
  maxRetry: 2000, // Where that doubling stops.
};

export const REBALANCE_MS = {
  gather: 10, // Lets peers that join together share one plan.
  backupDelay: 3000, // A driver may be alive and unable to act, so two more check, each this much later.
  restPerRange: 0.125, // Between the epochs of a rebalance. Longer leaves more time to copying, and ends it later.
  maxEpochRest: 1000, // The most that this comes to. A peer that waits for `longPoll` proposes its own.
  watch: 2000, // Between checks for stuck moves.
  giveUp: 30_000, // A dead or stuck newcomer's moves are cancelled. A restart within it loses no progress.
  exclusion: 30_000, // One that was stuck while alive is given nothing for this long.
  catchUpWait: 2000, // Well inside its call's timeout, so that a long copy is told from a lost reply.
  verdictWait: 6000, // For a silent member to be declared dead. With one more call, it fits an operator's 10 s.
  verdictPoll: 100, // The most that polling adds to that wait.
  leaveWait: 30_000, // Other voters may be destroyed, so then one is enough: it passes the map to any that return.
  sameRun: 30_000, // In an unsettled cluster, moves that begin this soon after others count as one rebalance.
  resize: 10_000, // Shorter splits a hot range sooner, with more surveys.
  afterSplit: 1000, // The halves may need splitting again, and their recorded sizes are guesses.
  cooling: 600_000, // A hot range must be quiet this long to merge, so that waves of load move no data.
  sampleWindow: 20_000, // Of requests. Longer overlooks bursts, and finds a hot spot later.
  latencyWindow: 30_000, // Latency is judged on the window under way and the one before it.
  busyGap: 250, // A peer is busy while its samples come closer than this: above 64 requests a second.
  askBusy: 250, // How soon a copy yields to another peer's requests.
  recheck: 200, // How soon a waiting copy notices a new limit, a resume or a cancel.
};

/** The snapshots that a backup reads. */
export const CUT_MS = {
  lease: 30_000, // Longer outlasts a longer pause of the backup, and keeps a dead one's files for longer.
  renew: 5000, // Several renewals in a row may be lost.
  longest: 24 * 3_600_000, // A backup that is alive and stuck must not keep files for ever.
  check: 1000, // The most that a pin outlives its lease.
  retry: 100, // After no peer could serve a page.
};

/** Subscriptions, and the watchers that make them. */
export const WATCH_MS = {
  keep: 1000, // Between checks of a link that has subscriptions. Shorter leaves a frozen peer sooner.
  silence: 500, // A check that meets this much silence moves them all elsewhere.
  lease: 30_000, // A subscriber that makes no check for one to two of these is taken for gone.
  firstBackoff: 50, // After a watcher fails to subscribe again. It doubles.
  maxBackoff: 1000, // Longer spares a failing cluster, and notices its recovery later.
  firstExpiryPoll: 10, // While the replicas' clocks disagree on an expiry. It grows with the disagreement.
  maxExpiryPoll: 1000, // The most that such polling adds to an expiry.
  longestTimer: 3_600_000, // A later expiry is looked at again after this long. A timer cannot wait for a month.
  clockCheck: 1000, // How soon a step of the wall clock is noticed.
  clockStep: 250, // A smaller step only makes an expiry that much late.
};

/** Logs of changes. */
export const CHANGES_MS = {
  clear: 600, // From a change to its clearing, once it is delivered. Longer saves writes, but must beat `workOverdue`.
  clearTick: 50, // Between searches for records that are due for that.
  linger: 25, // After a large append. Longer leaves more time to writes, and delays changes under heavy load.
  maxLinger: 150, // The same, once appends are slow too. It must stay well below `workOverdue`.
  lingerPerChange: 2, // The most that a slow append waits for each change that it took.
  keepFloor: 10_000, // After this, an owner asks a shard for its end again. Longer makes the search for repeats longer.
  room: 200, // The most that a key whose record is full of changes waits for an append, before it refuses writes.
  firstRetry: 10, // After an append fails. It doubles.
  maxRetry: 500, // Past this, the changes are left to the replicas' reminders.
  forgetFailure: 5000, // Appends that failed stop counting as a delay once none has been tried for this long.
  maxDelay: 10_000, // A change that has waited longer for its log makes the cluster unhealthy.
  minTrimRest: 1000, // A log is trimmed every tenth of the time that it keeps, within these two.
  maxTrimRest: 60_000, // Longer keeps more than was asked for.
  provide: 100, // Lets the request that switched changes on make the log, before other peers try.
  logPoll: 50, // While a consumer waits for a log to be made.
  logWait: 2000, // It gives up after this long.
  followRetry: 250, // After a consumer fails to read a shard.
};

/** Server-sent events. */
export const STREAM_MS = {
  heartbeat: 25_000, // Proxies let a response stay silent for 30 s or more. Shorter costs idle peers a write for each stream.
  stall: 1000, // After this long unread, a stream also counts what its source holds. A burst to a sound reader is over sooner.
  retry: 500, // How soon a browser connects again. Its own default is 3 s or more.
};

/** Between checks for a peer that has fallen quiet. V8 too judges that by the last five seconds. */
export const QUIET_HEAP_MS = 5000;

export const CLIENT_MS = {
  firstBackoff: 2, // Before a retry. It is short because a new map often mends the failure, and it doubles.
  maxBackoff: 100, // Longer spares a failing cluster, and notices its recovery later.
  firstBusyBackoff: 20, // Every attempt adds to the load of a peer that says `overloaded`, so this is longer.
  maxBusyBackoff: 500, // Where that doubling stops.
  shrinkWindow: 100, // One overload refuses many requests at once, and halving for each would collapse the window.
  hedgeRetry: 25, // Between checks for room to send the hedges that were held back.
  lagMargin: 3, // A replica that answers writes this little later than others does not lag.
  lastingLag: 500, // Once a replica has lagged for this long, a moving range's writes go to a coordinator.
  avoidReplica: 2000, // Writes go round one that lags or fails. Shorter has more of them find that it still does.
  relocate: 500, // A peer that hangs up may have moved or left, so the map is fetched, but at most this often.
  maxUpdateTurn: 1000, // A `change` may be waiting for a later update of its own key, which then goes ahead.
  maxUpdateBackoff: 64, // After a lost race. Longer parts more rivals, and leaves the key idle for longer.
  minLease: 100, // A lock's shortest ttl. A third of it must cover a write.
  maxLease: 86_400_000, // A lock's longest ttl, well within what a timer can wait.
  firstLockPoll: 10, // Before a lock that another holds is asked for again. It doubles.
  maxLockPoll: 250, // The longest that a freed lock stays idle while someone waits. Shorter costs more reads.
  repairPoll: 100, // The most that polling adds to a repair.
  verifySilence: 15_000, // A check gives up on a peer that has not answered for this long.
  firstIndexPoll: 20, // A small index is built at once. It doubles.
  maxIndexPoll: 500, // The most that polling adds to a long build.
};

/** The DynamoDB API. */
export const DYNAMODB_MS = {
  trustMap: 1000, // After a longer pause a port fetches the map before it serves. Shorter adds that wait more often.
  beforeTtlSweep: 3000, // By then every port writes by a new time to live, so it is well above `trustMap`.
  lookForTtl: 30_000, // Between looks for a change of time to live that its port left unfinished.
  keepFigures: 5000, // The age of the counts that DescribeTable gives. Shorter asks every peer more often.
  firstBuild: 5000, // CreateTable waits this long for its indexes, and then answers that they are being built.
  buildPoll: 10, // The most that polling adds to that wait.
  keepToken: 10 * 60_000, // A transaction's ClientRequestToken lasts as long as in DynamoDB.
};
