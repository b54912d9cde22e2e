import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const WITH_PROMISES = ["mkdir", "open", "rename", "rm", "truncate", "writeFile"];
const WITH_CALLBACKS = ["write", "unlink", "rmdir"];

/** Calls `before` ahead of each change that this process makes to real files, which fails if that throws. Returns the undoing. */
export function beforeFileChanges(before) {
  const [promises, callbacks] = [
    { ...fs.promises },
    Object.fromEntries(WITH_CALLBACKS.map((name) => [name, fs[name]])),
  ];
  for (const name of WITH_PROMISES) {
    fs.promises[name] = async (...args) => {
      before(name, args);
      return promises[name](...args);
    };
  }
  for (const name of WITH_CALLBACKS) {
    fs[name] = (...args) => {
      try {
        before(name, args);
      } catch (error) {
        return setImmediate(args.at(-1), error);
      }
      return callbacks[name](...args);
    };
  }
  syncBuiltinESMExports();
  return () => {
    for (const name of WITH_PROMISES) fs.promises[name] = promises[name];
    Object.assign(fs, callbacks);
    syncBuiltinESMExports();
  };
}
