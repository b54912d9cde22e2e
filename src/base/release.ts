/** The version in package.json, written out because importing the library must read no file. */
export const RELEASE: string = "0.2.0";
