-- Builds the globals from a list of what is allowed, and makes them read-only.
--
-- A read-only table is an empty stand-in whose metatable reads from the real one. The functions that bypass
-- metatables are wrapped, so that they neither write to a stand-in nor hand out what is behind it. A wrapper
-- ends in a tail call, so that an error in the arguments still names the script's line.

local native, redis, cmsgpack, struct, new_cjson, register_function, for_eval = ...

local error, type, next, pairs, rawget, rawset = error, type, next, pairs, rawget, rawset
local setmetatable, pcall, xpcall, collectgarbage = setmetatable, pcall, xpcall, collectgarbage
local concat, rep, log, tohex, tobit = table.concat, string.rep, math.log, bit.tohex, bit.tobit
local stopped, loadstring = native.stopped, native.loadstring

local function pick(source, names)
  local chosen = {}
  for name in names:gmatch("%S+") do chosen[name] = source[name] end
  return chosen
end

local READ_ONLY = "Attempt to modify a readonly table"
local behind = {}

local function refuse_write() error(READ_ONLY, 2) end

local function refuse_read(_, name)
  if type(name) ~= "string" and type(name) ~= "number" then
    error("Second argument to luaProtectedTableError must be a string or number", 2)
  end
  error("Script attempted to access nonexistent global variable '" .. name .. "'", 2)
end

-- `shown` is what getmetatable answers.
local function freeze(real, shown)
  local metatable = { __index = real, __newindex = refuse_write, __metatable = shown or false }
  local stand_in = setmetatable({}, metatable)
  behind[stand_in] = real
  return stand_in, metatable
end

local strict = { __index = refuse_read }

local function writing(write)
  return function(target, ...)
    if behind[target] then error(READ_ONLY, 0) end
    return write(target, ...)
  end
end

local globals = pick(_G, [[_VERSION assert error gcinfo getmetatable ipairs rawequal select tostring type
  unpack]])

globals.rawset, globals.setmetatable = writing(rawset), writing(setmetatable)
globals.tonumber, globals.loadstring = native.tonumber, loadstring

function globals.rawget(source, ...) return rawget(behind[source] or source, ...) end

local function safe_next(source, key) return next(behind[source] or source, key) end
globals.next = safe_next

-- Other tables get the built-in `next`, which the interpreter turns into a fast loop.
function globals.pairs(source)
  if behind[source] then return safe_next, source, nil end
  return pairs(source)
end

-- Scripts written before Redis 7 expect a failed command to give pcall a string.
local function plain_error(ok, ...)
  if not ok and type((...)) == "table" and type(rawget((...), "err")) == "string" then
    return false, rawget((...), "err")
  end
  return ok, ...
end

function globals.pcall(...) return plain_error(pcall(...)) end

-- A handler for the error that kills a script would run where no hook can stop it.
function globals.xpcall(body, handler)
  if type(handler) ~= "function" then return xpcall(body, handler) end
  return xpcall(body, function(problem)
    if stopped() then return problem end
    return handler(problem)
  end)
end

function globals.load(read, name)
  if type(read) ~= "function" then
    error("bad argument #1 to 'load' (function expected, got " .. type(read) .. ")", 2)
  end
  local pieces = {}
  while true do
    local ok, piece = pcall(read)
    if not ok then return nil, piece end
    if piece == nil or piece == "" then return loadstring(concat(pieces), name or "=(load)") end
    if type(piece) ~= "string" then return nil, "reader function must return a string" end
    pieces[#pieces + 1] = piece
  end
end

-- A cycle starts early, to keep garbage small. A script cannot change that, since the change would outlast it.
collectgarbage("setpause", 140)
local fixed_settings = { stop = 0, restart = 0, setpause = 200, setstepmul = 200 }
function globals.collectgarbage(option, size)
  if fixed_settings[option] then return fixed_settings[option] end
  return collectgarbage(option, size)
end

local libraries = {
  bit = pick(bit, "arshift band bnot bor bswap bxor lshift rol ror rshift tobit"),
  cjson = new_cjson((freeze({ __is_cjson_array = true }))),
  cmsgpack = cmsgpack,
  coroutine = pick(coroutine, "resume running status yield"),
  math = pick(math, [[abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log10 max
    min modf pi pow rad sin sinh sqrt tan tanh]]),
  os = { clock = native.clock },
  redis = redis,
  string = pick(string, "byte char dump find format gmatch len lower match reverse sub upper"),
  struct = struct,
  table = pick(table, "concat foreach foreachi getn maxn remove"),
}

libraries.coroutine.create = native.for_lua_functions(coroutine.create)
libraries.coroutine.wrap = native.for_lua_functions(coroutine.wrap)
libraries.string.gsub = native.depth_checked(string.gsub)
libraries.table.sort = native.depth_checked(table.sort)
libraries.table.insert = writing(table.insert)
libraries.math.random, libraries.math.randomseed = native.random, native.randomseed
cmsgpack._NAME, cmsgpack._VERSION = "cmsgpack", "lua-cmsgpack 0.4.0"

-- Lua 5.1 has these older names, and ignores the arguments that later versions added.
libraries.math.mod, libraries.string.gfind = math.fmod, string.gmatch
function libraries.math.log(x) return log(x) end
function libraries.string.rep(text, count) return rep(text, count) end

-- LuaJIT would pad beyond the eight digits of a 32-bit number.
function libraries.bit.tohex(x, digits)
  digits = tobit(digits or 8)
  return tohex(x, digits > 8 and 8 or digits < -8 and -8 or digits)
end

local loading_redis = { log = redis.log, register_function = register_function }
for name, value in pairs({
  LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
  REDIS_VERSION = "7.4.0", REDIS_VERSION_NUM = 0x070400,
}) do
  redis[name], loading_redis[name] = value, value
end
redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL = 0, 1, 2, 2, 3

if for_eval then
  -- Effects are always what is replicated, and there is no debugger.
  function redis.replicate_commands() return true end
  function redis.breakpoint() return false end
  function redis.debug() end
end

for name, library in pairs(libraries) do globals[name] = freeze(library) end

local string_metatable = getmetatable("")
string_metatable.__index = libraries.string
string_metatable.__metatable = freeze({ __index = globals.string })

local loading_globals = { redis = freeze(setmetatable(loading_redis, strict)) }
local environment, metatable = freeze(setmetatable(globals, strict), (freeze(strict)))
globals._G = environment

return metatable, globals, setmetatable(loading_globals, strict), environment
