import { RingletError } from "./errors.js";

/** A failure that came after some of the work took effect. Its code tells only why the rest did not. */
export class PartlyDone extends RingletError {}
