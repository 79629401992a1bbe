// A chat through the proxy, which keeps each request within its budget and adds the user's memory.
import { createOpenAI } from "@ai-sdk/openai";
import { type ModelMessage, streamText } from "ai";
import { token, url } from "./daemon.ts";

const openai = createOpenAI({ baseURL: `${url}/v1`, headers: { "X-Library-Token": token } });

/** `messages` is the whole conversation so far, as you would send it to the provider. */
export function reply(user: string, session: string, messages: ModelMessage[]) {
  return streamText({
    model: openai(process.env.MODEL ?? "gpt-5"),
    instructions: "You are a helpful assistant.",
    messages,
    headers: { "X-Library-User": user, "X-Library-Session": session },
    // Otherwise the SDK sends earlier replies as ids, and the proxy cannot read or count them.
    providerOptions: { openai: { store: false } },
  });
}
