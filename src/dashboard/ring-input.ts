// Chooses a range by mouse, touch or keyboard.
import { drawPointer } from "./cluster-page.js";
import { byId } from "./elements.js";
import { turnAt } from "./geometry.js";
import { arcsOf } from "./ranges.js";
import { chosenIndex, INNER, REACH } from "./ring.js";
import { known, state } from "./state.js";

export function listenToRing(): void {
  const ring = byId("ring");
  const point = (pointedRange: number | undefined): void => drawPointer(Object.assign(state, { pointedRange }));
  for (const type of ["pointermove", "pointerdown"] as const)
    ring.addEventListener(type, (event) => point(rangeAt(event)));
  // A finger leaves as soon as it is lifted, before anyone could read what it chose.
  ring.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && point(undefined));
  ring.addEventListener("blur", () => point(undefined));
  ring.addEventListener("keydown", (event) => {
    const targets = targetsOfKeys();
    if (!(event.key in targets) || event.altKey || event.metaKey) return;
    event.preventDefault();
    point(targets[event.key]);
  });
}

function targetsOfKeys(): Record<string, number | undefined> {
  const { answers, pointedRange: pointed } = state;
  const ranges = known(answers.ranges) ?? [];
  const count = Math.max(1, ranges.length);
  const from = chosenIndex({ ranges, pointed, location: known(answers.location) });
  const step = (by: number): number => (from < 0 ? 0 : (from + by + count) % count);
  const leap = Math.ceil(count / 10);
  return {
    ArrowRight: step(1),
    ArrowUp: step(1),
    ArrowLeft: step(-1),
    ArrowDown: step(-1),
    PageUp: step(leap),
    PageDown: step(-leap),
    Home: 0,
    End: count - 1,
    Escape: undefined,
  };
}

function rangeAt({ clientX, clientY }: PointerEvent): number | undefined {
  const toDrawing = byId<SVGSVGElement>("drawing").getScreenCTM()?.inverse();
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(toDrawing);
  const radius = Math.hypot(x, y);
  if (radius < INNER || radius > REACH) return undefined;
  return arcsOf(known(state.answers.ranges) ?? []).findIndex(({ to }) => turnAt(x, y) < to);
}
