// Prints a coordinator's verified results once each, in order, as JSON lines. See docs/protocol.md.
import { createHash, createPublicKey, generateKeyPairSync, sign, verify } from "node:crypto";
import { decode, encode } from "@msgpack/msgpack";
import mqtt from "mqtt";

const NETWORK = "default";
const BASE32 = "abcdefghijklmnopqrstuvwxyz234567";
const MAX_RECORD = 32 * 2 ** 20;
const WINDOW = 16; // chunks that one fetch may ask for

function fail(message, status) {
  console.error(message);
  process.exit(status);
}

const [broker, coordinator, first] = process.argv.slice(2);
if (!/^mqtts?:\/\//.test(broker) || !/^[a-z2-7]{51}[aq]$/.test(coordinator) || !/^[1-9]\d*$/.test(first)) {
  fail("usage: node subscriber.js BROKER_URL COORDINATOR_ID FIRST_SEQUENCE", 2);
}

const bits = (numbers, width) => numbers.map((n) => n.toString(2).padStart(width, "0")).join("");
const toId = (key) => (bits([...key], 8) + "0000").replace(/.{5}/g, (five) => BASE32[parseInt(five, 2)]);
function fromId(id) {
  const bytes = bits([...id].map((letter) => BASE32.indexOf(letter)), 5).match(/.{8}/g);
  const x = Buffer.from(bytes.map((byte) => parseInt(byte, 2))).toString("base64url");
  return createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
}
const sha256 = (data) => createHash("sha256").update(data).digest("hex");
const signedBytes = (body) => Buffer.concat([Buffer.from("meritnet/1/message\n"), body]);

// RFC 8785 is JSON.stringify with sorted keys.
function canonical(value) {
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical)}]`;
  return `{${Object.keys(value).sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`)}}`;
}

const theirKey = fromId(coordinator);
const { publicKey, privateKey } = generateKeyPairSync("ed25519");
const me = toId(publicKey.export({ format: "der", type: "spki" }).subarray(-32));
const root = `meritnet/${NETWORK}`;
const client = mqtt.connect(broker, { protocolVersion: 4, clean: true, resubscribe: false });

let next = Number(first); // the sequence to print next
let previous = next === 1 ? null : undefined; // the hash before it, where known
let latest = 0; // the highest sequence that the coordinator has signed
let transfer = null; // the result being fetched
let heardStatus = false;

function send(type, fields = {}) {
  if (!client.connected) return;
  const to = type === "who" ? "any" : coordinator;
  const body = encode({ type, network: NETWORK, coordinator: to, ...fields });
  const envelope = { version: 1, sender: me, body, signature: sign(null, signedBytes(body), privateKey) };
  client.publish(`${root}/up/${to}/reader`, Buffer.from(encode(envelope)), { qos: 1 });
}

function onResult(payload) {
  const result = JSON.parse(payload.toString());
  const { hash, signature, ...content } = result;
  if (sha256(canonical(content)) !== hash) throw new Error("wrong hash");
  if (!verify(null, Buffer.from(hash, "hex"), theirKey, Buffer.from(signature, "hex"))) {
    throw new Error("wrong signature");
  }
  if (result.network !== NETWORK || result.coordinator !== coordinator) throw new Error("wrong origin");
  // Weights are signed alike and share the sequence, and anyone can repeat them on a results topic.
  if (result.version !== 1 || !("previous" in result)) throw new Error("not a version 1 result");
  latest = Math.max(latest, result.sequence);
  if (result.truncated) return;
  if (result.sequence === next - 1 && previous && hash !== previous) {
    fail(`the coordinator signed two results with the number ${result.sequence}`, 1);
  }
  if (result.sequence !== next) return;
  if (previous !== undefined && result.previous !== previous) fail(`result ${next} breaks the chain`, 1);
  console.log(JSON.stringify(result));
  [next, previous, transfer] = [next + 1, hash, null];
}

function onMessage(payload) {
  const { version, sender, body, signature } = decode(payload);
  if (version !== 1 || sender !== coordinator) throw new Error("wrong version or sender");
  if (!verify(null, signedBytes(body), theirKey, signature)) throw new Error("wrong signature");
  const message = decode(body);
  if (message.network !== NETWORK || message.coordinator !== coordinator || (message.to ?? me) !== me) return;
  if (message.type === "status") {
    heardStatus = true;
    latest = Math.max(latest, message.sequence);
  } else if (message.type === "chunk" && transfer && message.resource === transfer.resource) {
    onChunk(message);
  }
}

function onChunk({ hash, size, stride, index, data }) {
  if (size > MAX_RECORD) throw new Error("the record is too large");
  if (hash !== transfer.hash || stride !== transfer.stride) {
    Object.assign(transfer, { hash, stride, parts: Array(Math.ceil(size / stride)).fill(null) });
  }
  transfer.parts[index] = data;
  transfer.activeAt = performance.now();
  if (!transfer.parts.includes(null)) {
    const whole = Buffer.concat(transfer.parts);
    if (sha256(whole) !== hash) {
      transfer.parts.fill(null);
      throw new Error("the chunks do not match their hash");
    }
    onResult(whole);
  } else if (transfer.asked.every((asked) => transfer.parts[asked])) {
    askForChunks();
  }
}

function askForChunks() {
  const missing = transfer.parts.flatMap((part, index) => (part ? [] : [index]));
  Object.assign(transfer, { asked: missing.slice(0, WINDOW), activeAt: performance.now() });
  if (missing.length) send("fetch", { resource: transfer.resource, chunks: transfer.asked });
}

function catchUp() {
  if (next > latest) return;
  // Chunk 0 tells how many there are.
  transfer ??= { resource: `result/${next}`, parts: [null], activeAt: -Infinity };
  if (performance.now() - transfer.activeAt >= 1000) askForChunks();
}

client.on("connect", () => {
  heardStatus = false;
  const down = `${root}/down/${coordinator}`;
  const topics = [`${down}/reader/${me}`, `${down}/status`, `${root}/results/${coordinator}/+`];
  client.subscribe(topics, { qos: 1 }, (error) => (error ? console.error(error.message) : send("who")));
});
client.on("error", (error) => console.error(`broker: ${error.message || error.code}`));
client.on("message", (topic, payload) => {
  try {
    (topic.startsWith(`${root}/results/`) ? onResult : onMessage)(payload);
  } catch (error) {
    console.error(`dropped a message: ${error.message}`);
  }
  catchUp();
});
setInterval(catchUp, 250);
setInterval(() => heardStatus || send("who"), 3000);
