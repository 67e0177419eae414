import { type RunOptions, type SluiceProcess, startSluice } from "../../servers/sluice.js";
import { waitFor } from "../../servers/wait-for.js";
import { Caller } from "../caller.js";
import { STORE } from "../sites/site.js";
import { fieldsOf, requiredOf, type Schema } from "./schema-fields.js";

type Content = Record<string, { readonly schema?: Schema }>;

interface Route {
  readonly security: readonly { readonly token: readonly string[] }[];
  readonly parameters: readonly { name: string; in: string; required: boolean; schema: Schema }[];
  readonly requestBody?: { readonly content: Content };
  readonly responses: Record<string, { readonly content?: Content }>;
}

interface OpenApi {
  readonly paths: Record<string, Record<string, Route>>;
  readonly components: { readonly schemas: Record<string, Schema> };
}

const PATHS = { items: "items", copies: "copies" };

/** A sandbox lists no globals, so the program asks for each that Lua or the dialect might have. */
const LUA_CANDIDATES =
  `assert collectgarbage coroutine debug dofile error getmetatable io ipairs json load loadfile math
  next os package pairs pcall print rawequal rawget rawlen rawset require select setmetatable sink string table tonumber
  tostring type utf8 warn xpcall _G _VERSION`.split(/\s+/);

const LIST_LUA_NAMES = `return function(_, incoming)
  local names = json.array()
  local function list(name, value)
    names[#names + 1] = name
    if type(value) ~= "table" or name == "_G" then return end
    for key, member in pairs(value) do list(name .. "." .. key, member) end
  end
  for _, name in ipairs(incoming.names) do
    if _ENV[name] ~= nil then list(name, _ENV[name]) end
  end
  return { names = names }
end`;

function routesOf({ paths, components }: OpenApi) {
  const routes = fieldsOf(components.schemas.Problem ?? {}, "problem");
  const required: string[] = [];
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, { security, parameters, requestBody, responses }] of Object.entries(methods)) {
      const route = `${method.toUpperCase()} ${path}`;
      const query = parameters.filter((parameter) => parameter.in === "query");
      const body = requestBody?.content["application/json"]?.schema;
      const answer = responses[200]?.content?.["application/json"]?.schema;
      routes.push(
        route,
        `${route} scope ${security[0]?.token.join() ?? "public"}`,
        ...Object.keys(requestBody?.content ?? {}).map((type) => `${route} takes ${type}`),
        ...query.flatMap(({ name, schema }) => fieldsOf(schema, `${route} ?${name}`)),
        ...(body ? fieldsOf(body, `${route} request`) : []),
        ...(answer ? fieldsOf(answer, `${route} answer`) : []),
      );
      required.push(
        ...query.filter((parameter) => parameter.required).map(({ name }) => `${route} ?${name}`),
        ...(body ? requiredOf(body, `${route} request`) : []),
      );
    }
  }
  return { routes: routes.sort(), required: required.sort() };
}

/** Each metric with its type, and each label of its samples. */
async function metricsOf(sluice: SluiceProcess): Promise<string[]> {
  const { text } = await sluice.get("/metrics");
  const types = [...text.matchAll(/^# TYPE (.+)$/gm)].map(([, nameAndType]) => nameAndType!);
  const labels = [...text.matchAll(/^(\w+)\{(.+)\} /gm)].flatMap(([, name, pairs]) =>
    [...pairs!.matchAll(/(\w+)="[^"]*"/g)].map(([, label]) => `${name}{${label}}`),
  );
  return [...types, ...labels];
}

async function luaNames(caller: Caller): Promise<string[]> {
  const document = { names: LUA_CANDIDATES };
  const { results } = await caller.post<{ results: { document: { names: string[] } }[] }>("/v1/write", {
    completion_mode: "WAIT_UNTIL_APPLIED",
    programs: { list: LIST_LUA_NAMES },
    operations: [
      { uri: caller.uri("lua"), action: "merge", program: "list", document, return_document: true },
    ],
  });
  return results[0]!.document.names.sort();
}

/** What only a running Sluice tells. `required` has the request fields that a caller cannot leave out. */
export async function servedSurface(run: RunOptions = {}) {
  const sluice = await startSluice({
    ...run,
    config: {
      stores: { [STORE]: { storage: { driver: "embedded" }, log: { driver: "embedded" } } },
      feeds: { copies: { from: `sink://${STORE}/${PATHS.items}`, to: `sink://${STORE}/${PATHS.copies}` } },
    },
  });
  let gateway: SluiceProcess | undefined;
  try {
    const config = { stores: { [STORE]: { engines: [sluice.url] } } };
    gateway = await startSluice({ ...run, args: ["--role", "gateway"], config });
    // A metric shows its labels once it has a sample, so every kind of work is done first.
    const caller = new Caller(gateway, PATHS);
    const lua = await luaNames(caller);
    await caller.log(caller.add("counter", 1));
    await caller.flush();
    await waitFor("the feed", () => caller.n("counter", "copies"));
    const metrics = new Set([...(await metricsOf(sluice)), ...(await metricsOf(gateway))]);
    return { ...routesOf(await caller.get("/openapi.json")), metrics: [...metrics].sort(), lua };
  } finally {
    await Promise.all([sluice.stop(), gateway?.stop()]);
  }
}
