import { createHmac, hash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { LEAST_UNPROVEN_BYTES, MAX_UNPROVEN_BYTES } from "../../../src/dynamodb/wire/bodies.js";
import { startGateway } from "../../../src/index.js";
import { newSecretFile, Secrets } from "../../../src/server/secrets.js";
import { call, wire } from "../../server/peers.js";
import { definition, failure, S, sdkFor } from "../sdk.js";

const LIST = "DynamoDB_20120810.ListTables";
const MOST_BYTES = 16 * 1024 * 1024;

/** The headers of a ListTables as boto3 signs it, which does not state the body's hash. */
function signed(host, token, body) {
  const date = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  const [scope, names] = [`${date.slice(0, 8)}/local/dynamodb/aws4_request`, "host;x-amz-date;x-amz-target"];
  const request = `POST\n/\n\nhost:${host}\nx-amz-date:${date}\nx-amz-target:${LIST}\n\n${names}\n${hash("sha256", body)}`;
  const parts = [...scope.split("/"), `AWS4-HMAC-SHA256\n${date}\n${scope}\n${hash("sha256", request)}`];
  const signature = parts.reduce((key, part) => createHmac("sha256", key).update(part).digest(), `AWS4${token}`);
  const fields = `Credential=client/${scope}, SignedHeaders=${names}, Signature=${signature.toString("hex")}`;
  return { "x-amz-date": date, authorization: `AWS4-HMAC-SHA256 ${fields}` };
}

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

  test("callers with no token cannot take the room for bodies from those with one", async () => {
    const secretFile = box.newDir();
    writeFileSync(secretFile, newSecretFile());
    const token = new Secrets(readFileSync(secretFile, "utf8")).tokenFor("client");
    const { address } = await box.start({ secretFile });
    const large = `{${" ".repeat(100_000)}}`;
    const stated = { "x-amz-content-sha256": hash("sha256", large) };
    const list = (more = {}) => typeOf("ListTables", large, { ...signed(address, token, large), ...more }, address);
    const opened = [];
    const begin = (headers, length = MOST_BYTES) => {
      const all = { host: address, "x-amz-target": LIST, "content-length": length, expect: "100-continue", ...headers };
      const connection = wire(address);
      const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
      connection.socket.write(`POST / HTTP/1.1\r\n${lines.join("")}\r\n`);
      opened.push(connection.socket);
      return connection;
    };
    const forged = signed(address, "no token", large);

    // With its hash stated, a body is not even asked for.
    expect(await begin({ ...forged, ...stated }).until(/InvalidSignature/)).not.toMatch(/Continue/);

    // Without, these declare more than the port's whole allowance, and then send it.
    const idle = Array.from({ length: 9 }, () => begin(forged));
    for (const { until } of idle) await until(/100 Continue/);
    expect([await list(), await list(stated)]).toEqual(["200 undefined", "200 undefined"]);
    const most = Buffer.alloc(MAX_UNPROVEN_BYTES / idle.length - LEAST_UNPROVEN_BYTES + 1, " ");
    for (const { socket } of idle) socket.write(most);
    await expect.poll(() => idle.filter(({ socket }) => socket.closed).length, { timeout: 20_000 }).toBe(1);
    expect([await list(), await list(stated)]).toEqual(["200 undefined", "200 undefined"]);

    // Callers with a token do share that allowance, whenever they prove it.
    for (let left = 8; left > 0; left--) await begin({ ...signed(address, token, large), ...stated }).until(/Continue/);
    expect([await list(), await list(stated)]).toEqual(["400 ThrottlingException", "400 ThrottlingException"]);
    for (const socket of opened) socket.destroy();
    await expect.poll(list).toBe("200 undefined");
  });

  test("a body that follows its headers later, or is not UTF-8, is read as one that comes with them", async () => {
    const { socket, until } = wire(address);
    const head = `POST / HTTP/1.1\r\nHost: ${address}\r\nX-Amz-Target: ${LIST}\r\nContent-Length: 11\r\n`;
    socket.write(`${head}Expect: 100-continue\r\n\r\n{"a"`);
    await until(/100 Continue/);
    socket.write(`:"\ufffd"}\n${head}\r\n{"Limit":0}`);
    await until(/200 OK.*TableNames.*ValidationException/s);
    socket.write(Buffer.from(`${head}\r\n{"a":"\xff\xff\xff"}`, "latin1"));
    await until(/not UTF-8/);
    socket.destroy();
  });
}
