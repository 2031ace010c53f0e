// A specialist that shares no code with Arbor; docs/protocol.md is all that it knows.
//   node specialist.cjs CREDENTIALS CAMPAIGN
const { createHash, createPrivateKey, randomBytes, sign } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { connect, headers, jwtAuthenticator, nkeys } = require("@nats-io/transport-node");

const NAME = "threads";
const [file, campaign] = process.argv.slice(2);
if (!campaign) fail(new Error("usage: node specialist.cjs CREDENTIALS CAMPAIGN"));
const credentials = JSON.parse(readFileSync(file, "utf8"));
const { certificate, secret } = credentials.identity;
const pkcs8 = Buffer.from(`302e020100300506032b657004220420${secret}`, "hex"); // how Node takes an Ed25519 seed
const key = createPrivateKey({ key: pkcs8, format: "der", type: "pkcs8" });
const me = randomBytes(8).toString("hex");

let log, started, survey, announcer, result, ended; // `announcer` is the process that has our name
let [serial, sequence, position, hash] = [0, 0, 0, ""];
const tasks = new Map(); // ours that are open, each with the position of its claim

// The idea: threads that share a core slow each other down. Arbor measures whether that holds.
function work() {
  if (!survey?.flags?.some((flag) => flag.names.includes("--threads"))) return { error: "the engine has no --threads" };
  const threads = String(Math.ceil((survey.hardware?.cores ?? 1) / 2));
  return { title: "fewer threads", summary: "One thread for every two cores.", settings: { "--threads": threads } };
}

function dial(jwt) {
  const { servers, tls } = credentials,
    seed = Buffer.from(credentials.seed);
  return connect({
    servers,
    authenticator: jwtAuthenticator(jwt, seed),
    inboxPrefix: `_INBOX.${nkeys.fromSeed(seed).getPublicKey()}`,
    tls: { ca: tls.ca, cert: tls.certificate, key: tls.key, servername: "broker.arbor.internal" },
    maxReconnectAttempts: -1,
  });
}

// Until the broker answers. The error 10037, that there is no such message, is an answer.
async function ask(subject, data, options) {
  for (; ; await sleep(1000)) {
    const answer = await log.request(subject, data, { timeout: 5000, ...options }).then(
      (reply) => reply.json(),
      (error) => ({ error }),
    );
    if (!answer.error || answer.error.err_code === 10037) return answer;
    if (log.isClosed()) throw answer.error;
    console.error(`waiting for the broker: ${answer.error.description ?? answer.error.message}`);
  }
}

async function say(type, body) {
  const envelope = {
    campaign,
    type,
    author: certificate.name,
    process: me,
    serial: ++serial,
    seen: position,
    seen_hash: hash,
    certificate,
    body,
  };
  const data = Buffer.from(JSON.stringify(envelope)),
    signed = headers();
  signed.set("Arbor-Signature", sign(null, data, key).toString("hex"));
  signed.set("Nats-Msg-Id", randomBytes(16).toString("hex"));
  await ask(`arbor.log.${campaign}.specialist.${type}`, data, { headers: signed });
}

async function catchUp() {
  const next = () =>
    ask(
      "arbor.api.STREAM.MSG.GET.ARBOR",
      JSON.stringify({ seq: sequence + 1, next_by_subj: `arbor.log.${campaign}.>` }),
    );
  for (let entry; (entry = (await next()).message);) {
    const data = Buffer.from(entry.data ?? "", "base64");
    const signature = /\r\nArbor-Signature: *([0-9a-fA-F]{128})\r\n/.exec(atob(entry.hdrs ?? ""))?.[1] ?? "";
    const [whole, fraction = ""] = entry.time.slice(0, -1).split(".");
    const time = `${Date.parse(`${whole}Z`) / 1000}.${fraction.padEnd(6, "0").slice(0, 6)}`;
    hash = createHash("sha256")
      .update(`${hash}\n${entry.subject}\n${time}\n${signature.length}:${signature}\n`)
      .update(data)
      .digest("hex");
    [sequence, position] = [entry.seq, position + 1];
    try {
      notes[entry.subject.split(".").slice(3).join(".")]?.(JSON.parse(data));
    } catch {} // an entry may be anything at all
  }
}

// In place of the fold. The broker vouches for the role in a subject.
const notes = {
  __proto__: null,
  "operator.CampaignStarted": ({ body }) => (started ??= body),
  "profiler.HostSurveyed": ({ body }) => (survey ??= body.survey),
  "specialist.SpecialistAnnounced": ({ body, process }) => body.name === NAME && (announcer = process),
  "orchestrator.SpecialistLeft": ({ body }) => body.name === NAME && ((announcer = null), tasks.clear()),
  "orchestrator.TaskOpened": ({ body }) => body.specialist === NAME && tasks.set(body.task, null),
  "orchestrator.TaskCancelled": ({ body }) => tasks.delete(body.task),
  "specialist.TaskFinished": ({ body }) => tasks.delete(body.task),
  "specialist.WorkClaimed": ({ body }) => {
    for (const [task, claim] of tasks)
      if (body.work === `task/${task}` && (body.replaces ?? null) === claim) tasks.set(task, position);
  },
  "orchestrator.ResultProposed": ({ body }) => (result = body.proposal),
  "critic.ProposalApproved": ({ body }) => (ended ||= result !== undefined && body.proposal === result),
};

async function main() {
  log = await dial(credentials.jwt);
  const peers = await dial(credentials.peer_jwt);
  peers.subscribe(`arbor.alive.${me}`, { callback: (error, call) => error || call.respond() });
  await catchUp();
  if (!started) throw new Error(`there is no campaign ${campaign}; give its whole id`);
  if (started.protocol !== 1) throw new Error(`the campaign needs protocol ${started.protocol}`);
  for (announcer = null; !ended; await sleep(500), await catchUp()) {
    if (!announcer) await say("SpecialistAnnounced", { name: NAME, domains: ["framework"] });
    if (announcer !== me) continue;
    for (const [task, claim] of tasks) {
      await say("WorkClaimed", { work: `task/${task}`, replaces: claim });
      await say("TaskFinished", { task, ...work() });
    }
  }
  await Promise.all([log.close(), peers.close()]);
}

function fail(error) {
  console.error(error.message);
  process.exit(1);
}

main().catch(fail);
