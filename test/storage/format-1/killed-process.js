// Opens a data directory, and is killed just before its nth change to a file.
import { openDataDirectory } from "../../../dist/storage/data-directory.js";
import { beforeFileChanges } from "../file-changes.js";

let left = Number(process.argv[3]);
beforeFileChanges(() => left-- === 0 && process.kill(process.pid, "SIGKILL"));
await (await openDataDirectory(process.argv[2])).close();
