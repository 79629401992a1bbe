// Write library-api.d.ts from the running daemon's OpenAPI description.
import { writeFileSync } from "node:fs";
import openapiTS, { astToString } from "openapi-typescript";
import { token, url } from "./daemon.ts";

const response = await fetch(`${url}/openapi.json`, {
  headers: { Authorization: `Bearer ${token}` },
});
if (!response.ok) throw new Error(await response.text());
const types = astToString(await openapiTS(await response.text()));
writeFileSync(new URL("library-api.d.ts", import.meta.url), types);
