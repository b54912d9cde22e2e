import { readFileSync, writeFileSync } from "node:fs";
import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { startGateway } from "../../../src/index.js";
import { newSecretFile, Secrets } from "../../../src/server/secrets.js";
import { call } from "../../server/peers.js";
import { definition, failure, S, sdkFor } from "../sdk.js";

export function wireTests({ box, address, sdk }) {
  const post = (operation, body, headers = {}, to = address) =>
    call(to, "POST", "/", { body, headers: { "x-amz-target": `DynamoDB_20120810.${operation}`, ...headers } });
  const typeOf = async (...args) => {
    const response = await post(...args);
    return `${response.status} ${response.json().__type?.split("#")[1]}`;
  };

  test("every reply has its checksum and an id of its own", async () => {
    const replies = [await post("ListTables", "{}"), await post("Größe", "{}")];
    for (const { headers, bytes } of replies) {
      expect(headers).toMatchObject({ "x-amz-crc32": `${crc32(bytes)}`, "content-type": "application/x-amz-json-1.0" });
    }
    expect(new Set(replies.map(({ headers }) => headers["x-amzn-requestid"])).size).toBe(2);
  });

  test("a request of the wrong shape is told from one that breaks a rule", async () => {
    for (const body of ["", "[]", "{", '{"TableName":5}', '{"TableName":"abc","Key":[]}', Buffer.of(123, 255, 125)]) {
      expect(await typeOf("GetItem", body)).toBe("400 SerializationException");
    }
    expect(await typeOf("GetItem", '{"TableName":null}')).toBe("400 ValidationException");
    expect(await typeOf("GetItem", '{"TableName":"abc","Key":{},"ConsistentRead":null}')).toMatch(/ResourceNotFound/);
    expect(await typeOf("BatchGetItem", '{"RequestItems":{"__proto__":{"Keys":[{}]}}}')).toMatch(/ResourceNotFound/);
    expect(await typeOf("constructor", "{}")).toBe("400 UnknownOperationException");
    expect(await typeOf("PutItem", Buffer.alloc(16 * 1024 * 1024 + 1, " "))).toBe("400 ValidationException");
    await expect(sdk.executeStatement({ Statement: "SELECT" })).rejects.toMatchObject(
      failure("UnknownOperationException", /PartiQL is left out/),
    );
  });

  test("web pages are turned away", async () => {
    for (const headers of [
      { origin: "https://example.com" },
      { "sec-fetch-site": "cross-site" },
      { host: "example.com" },
    ]) {
      expect(await typeOf("ListTables", "{}", headers)).toBe("400 AccessDeniedException");
    }
  });

  test("with secrets, a peer and a gateway serve only what a token has signed, in that token's role", async () => {
    const secretFile = box.newDir();
    const spare = "0123456789abcdef".repeat(3);
    writeFileSync(secretFile, `${newSecretFile()}client ${spare}\n`);
    const secrets = new Secrets(readFileSync(secretFile, "utf8"));
    const peer = await box.start({ secretFile });
    const gateway = box.keep(await startGateway({ port: 0, join: peer.address, secretFile }));
    for (const { address } of [peer, gateway]) {
      const as = (accessKeyId, secretAccessKey = secrets.tokenFor(accessKeyId), options = {}) =>
        sdkFor(address, { credentials: { accessKeyId, secretAccessKey }, ...options });
      const TableName = "signed";
      await as("client").createTable(definition(TableName, ["id:S"]));
      await as("client", spare).putItem({ TableName, Item: { id: S("é") } });

      const refusals = [
        [as("admin", spare), failure("InvalidSignatureException", /does not match/)],
        [as("nobody", spare), failure("UnrecognizedClientException")],
        [as("client", spare, { systemClockOffset: -16 * 60_000 }), failure("InvalidSignatureException", /expired/)],
        [as("client", spare, { systemClockOffset: 16 * 60_000 }), failure("InvalidSignatureException", /not yet/)],
      ];
      for (const [client, error] of refusals) await expect(client.scan({ TableName })).rejects.toMatchObject(error);
      expect(await typeOf("ListTables", "{}", {}, address)).toBe("400 MissingAuthenticationTokenException");
      expect(await typeOf("ListTables", "{}", { authorization: `Bearer ${spare}` }, address)).toMatch(/Incomplete/);

      const changes = [
        (request) =>
          Object.assign(request, { body: new TextDecoder().decode(request.body).replace("signed", "singed") }),
        (request) => Object.assign(request.headers, { "x-amz-target": "DynamoDB_20120810.DeleteTable" }),
      ];
      for (const change of changes) {
        const client = as("admin");
        client.middlewareStack.add((next) => (args) => change(args.request) && next(args), { step: "deserialize" });
        await expect(client.scan({ TableName })).rejects.toMatchObject(failure("InvalidSignatureException"));
      }
      await expect(as("client").deleteTable({ TableName })).rejects.toMatchObject(failure("AccessDeniedException"));
      await as("admin").deleteTable({ TableName });
    }
  });
}
