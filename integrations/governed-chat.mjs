// One turn of a chat that remembers, through the daemon. It needs Node 18 and no packages.
//
//   library-of-context serve
//   node governed-chat.mjs SESSION "Your message"
//
// The model is any that speaks Chat Completions: set OPENAI_BASE_URL, OPENAI_API_KEY and MODEL.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";

const {
  LIBRARY_OF_CONTEXT_DAEMON_URL: daemon = "http://127.0.0.1:8765",
  LIBRARY_OF_CONTEXT_DAEMON_TOKEN_FILE: tokenFile = "data/library-of-context.sqlite.daemon-token",
  OPENAI_BASE_URL: provider = "https://api.openai.com/v1",
  OPENAI_API_KEY: key = "",
  MODEL: model = "gpt-5",
} = process.env;

async function post(url, token, body) {
  const response = await fetch(url, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${await response.text()}`);
  return response.json();
}

async function turn(session_id, user_message) {
  const token = readFileSync(tokenFile, "utf8").trim();
  const library = (step, fields) =>
    post(`${daemon}/context/${step}`, token, { session_id, ...fields });
  const id = randomUUID(); // A call that is repeated under one event id is stored once.

  const { messages } = await library("prepare", {
    user_message,
    system_prompt: "You are a helpful assistant.",
    token_budget: 4000,
    event_id: `${id}:user`,
  });
  const completion = await post(`${provider}/chat/completions`, key, { model, messages });
  const { content } = completion.choices[0].message;
  await library("commit", { content, event_id: `${id}:assistant` });
  return content;
}

const [session, message] = process.argv.slice(2);
if (message) {
  console.log(await turn(session, message));
} else {
  console.error('Usage: node governed-chat.mjs SESSION "Your message"');
  process.exitCode = 2;
}
