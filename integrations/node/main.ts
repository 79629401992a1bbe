// Try the chat and the memory routes from a terminal.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import type { ModelMessage } from "ai";
import { reply } from "./chat.ts";
import * as memory from "./memory.ts";

/** A new chat, with one message for each line of standard input. */
async function chat(user: string) {
  const session = randomUUID();
  const messages: ModelMessage[] = [];
  for await (const line of createInterface({ input: process.stdin })) {
    if (!line.trim()) continue;
    messages.push({ role: "user", content: line });
    const result = reply(user, session, messages);
    for await (const text of result.textStream) process.stdout.write(text);
    process.stdout.write("\n");
    messages.push(...(await result.responseMessages));
  }
}

const [user, command, argument] = process.argv.slice(2);
if (command === "chat") {
  await chat(user);
} else if (command === "list") {
  console.log(JSON.stringify(await memory.list(user), null, 2));
} else if (argument && (command === "search" || command === "hide" || command === "erase")) {
  console.log(JSON.stringify(await memory[command](user, argument), null, 2));
} else {
  console.error("Usage: node main.ts USER chat | list | search WORDS | hide ID | erase ID");
  process.exitCode = 2;
}
