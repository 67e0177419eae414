/** `ctx`, a route's `out`, and what a Merge may return in place of a document. A part of the prelude, whose locals it uses. */
export const CONTEXT = String.raw`
local function constant(name, metatable)
  metatable.kind = name
  function metatable.__newindex() fail("%s cannot be changed", name) end
  return setmetatable({}, metatable)
end

exports.delete, exports.keep = constant("sluice.DELETE", {}), constant("sluice.KEEP", {})
sluice.DELETE, sluice.KEEP = exports.delete, exports.keep

local REUSABLE = constant("sluice.REUSABLE", {})
sluice.REUSABLE = REUSABLE

-- Whatever kind of execution is running answers it. A mistake that it finds ends the execution, past any pcall.
local ask = host.ask

local function expect_optional(name, what, value, kind)
  if value ~= nil then expect(name, what, value, kind) end
end

local function expect_fields(name, given, fields)
  expect(name, "its argument", given, "object")
  for key in raw_next, unfold(given) do
    if not fields[key] then fail("%s has no field %s; it takes %s", name, raw_tostring(key), fields[1]) end
  end
end

local function fields_named(...)
  local fields = { table.concat({ ... }, ", ") }
  for _, field in ipairs({ ... }) do fields[field] = true end
  return fields
end

local function expect_operation(name, given, fields)
  expect_fields(name, given, fields)
  expect(name, "uri", given.uri, "string")
  expect_optional(name, "action", given.action, "string")
  expect_optional(name, "program", given.program, "string")
  expect_optional(name, "document", given.document, "object")
end

local MESSAGE = fields_named("uri", "action", "program", "document", "on_failure")
local EVENT = fields_named("key", "value", "headers", "time")
local context = {}

function context.send(message)
  expect_operation("ctx.send", message, MESSAGE)
  expect_optional("ctx.send", "on_failure", message.on_failure, "string")
  ask("send", message.uri, message.action, message.program, message.document, message.on_failure)
end

function context.emit(output, event)
  expect("ctx.emit", "the output's name", output, "string")
  expect_fields("ctx.emit", event, EVENT)
  expect_optional("ctx.emit", "headers", event.headers, "object")
  ask("emit", output, event)
end

function context.set_timer(name, at_ms, program, document)
  expect("ctx.set_timer", "the timer's name", name, "string")
  expect("ctx.set_timer", "the time", at_ms, "number")
  expect("ctx.set_timer", "the program's name", program, "string")
  expect_optional("ctx.set_timer", "the document", document, "object")
  ask("set_timer", name, at_ms, program, document)
end

function context.clear_timer(name)
  expect("ctx.clear_timer", "the timer's name", name, "string")
  ask("clear_timer", name)
end

function context.expire(at_ms)
  expect_optional("ctx.expire", "the time", at_ms, "number")
  ask("expire", at_ms)
end

function context.refuse(reason, details)
  expect("ctx.refuse", "the reason", reason, "string")
  ask("refuse", reason, details)
end

function context.block(reason)
  expect("ctx.block", "the reason", reason, "string")
  ask("block", reason)
end

-- Entered as host functions, so that a tail call keeps the script's line. The host may answer a plain call itself.
for name, body in raw_next, context do context[name] = host.wrap_call(name, body) end

local OPERATION = fields_named("uri", "action", "program", "document")

exports.out = constant("out", {
  __index = {
    send = host.wrap_call("out.send", function(operation)
      expect_operation("out.send", operation, OPERATION)
      ask("out.send", operation.uri, operation.action, operation.program, operation.document)
    end),
  },
})

local FACTS = { uri = true, key = true, time = true, stream_time = true, replayed = true, overtaken = true }

setmetatable(context, {
  __index = function(_, name)
    if FACTS[name] then return ask(name) end
  end,
})

local ctx = constant("ctx", { __index = context })
`;
