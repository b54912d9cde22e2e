import { type FileHandle, open } from "node:fs/promises";
import { invalid, messageOf } from "../base/errors.js";

export async function openToRead(path: string): Promise<FileHandle> {
  try {
    const file = await open(path);
    if (!(await file.stat()).isDirectory()) return file;
    await file.close();
    throw new Error("it is a folder");
  } catch (error) {
    throw invalid(`Cannot read ${path}: ${messageOf(error)}`);
  }
}
