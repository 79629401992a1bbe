// What a page of "what you remember about me" needs. Every path and field is checked by its type.
import createClient from "openapi-fetch";
import { token, url } from "./daemon.ts";
import type { paths } from "./library-api.d.ts";

const library = createClient<paths>({
  baseUrl: url,
  headers: { Authorization: `Bearer ${token}` },
});

export async function list(user_id: string) {
  const { data, error } = await library.POST("/users/memories", { body: { user_id } });
  if (error) throw new Error(error.error);
  return data.memories;
}

export async function search(user_id: string, subject: string) {
  const { data, error } = await library.POST("/users/search", { body: { user_id, subject } });
  if (error) throw new Error(error.error);
  return data.memories;
}

/** The message and its reply stay in their own chat, and reach no other. */
export async function hide(user_id: string, id: string) {
  const { data, error } = await library.POST("/users/hide", { body: { user_id, id } });
  if (error) throw new Error(error.error);
  return data.hidden;
}

/** The message and its reply are gone for good. */
export async function erase(user_id: string, id: string) {
  const { data, error } = await library.POST("/users/erase", { body: { user_id, id } });
  if (error) throw new Error(error.error);
  return data.erased;
}
