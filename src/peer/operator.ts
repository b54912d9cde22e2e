import type { Agreement } from "../agreement/agreement.js";
import type { Parts } from "../forwarding/parts.js";
import type { Levels } from "../gossip/levels.js";
import {
  acceptDamageCall,
  applyCall,
  cancelCall,
  hotCall,
  leaveCall,
  planCall,
  previewRecoveryCall,
  progressCall,
  recoverCall,
  removeCall,
  splitCall,
  steerCall,
} from "../protocol/operator.js";
import { acceptDamage } from "../rebalance/accept-damage.js";
import { checkMajority, orderCancel, orderLeave, orderRemoval } from "../rebalance/orders.js";
import type { Rebalancer } from "../rebalance/rebalancer.js";
import { previewRecovery, recover } from "../rebalance/recovery.js";
import { pollSurvivors } from "../rebalance/survivors.js";
import type { Mender } from "../repair/mender.js";
import { setRebalance } from "../ring/map-edits.js";
import { checkPosition } from "../ring/position.js";
import { changeServer, topologyOf } from "./administration.js";

export function serveOperator(
  parts: Parts,
  agreement: Agreement,
  rebalancer: Rebalancer,
  mender: Mender,
  levels: Levels,
): void {
  const serveChange = changeServer(parts, agreement);
  const { handlers } = parts;
  serveChange(leaveCall, (map, id) => orderLeave(parts, map, id));
  handlers.serve(removeCall, async (id) => {
    // Deaths that gossip has yet to declare decide the answer. A member that stays in doubt need not stop a removal.
    await pollSurvivors(parts).catch(() => {});
    checkMajority(parts);
    await agreement.change((map) => orderRemoval(parts, map, id));
    return topologyOf(parts);
  });
  serveChange(cancelCall, orderCancel);
  serveChange(steerCall, setRebalance);
  handlers.serve(planCall, () => rebalancer.plan());
  handlers.serve(progressCall, () => rebalancer.progress());
  handlers.serve(applyCall, (epoch) => rebalancer.apply(epoch).then(() => topologyOf(parts)));
  handlers.serve(hotCall, () => rebalancer.hot());
  handlers.serve(splitCall, (at) => rebalancer.split(checkPosition(at)).then(() => topologyOf(parts)));
  handlers.serve(previewRecoveryCall, () => previewRecovery(parts));
  handlers.serve(acceptDamageCall, (damaged) =>
    acceptDamage(parts, agreement, mender, damaged).then(() => topologyOf(parts)),
  );
  handlers.serve(recoverCall, (lost) => recover(parts, agreement, levels, lost).then(() => topologyOf(parts)));
}
