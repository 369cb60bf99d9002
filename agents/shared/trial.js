// Tries a user's plugin or extension on one harmless call, outside any session, and answers as a command hook would:
// status 0 if the call may run, 2 if it is refused, and 1 if the guard cannot be loaded or throws.
// HANDOFF_GUARD names the guard. Pi and OMP load this file as their only extension, and opencode runs it as a script.
import fs from "node:fs"
import path from "node:path"

const COMMAND = { command: "pwd", description: "Print the working directory" }

/** @typedef {(...given: object[]) => Promise<{block?: boolean} | undefined>} Handler */

/**
 * Stands for any part of an agent that a guard may reach for: each property is there, and each call does nothing.
 * @type {object}
 */
const anything = new Proxy(() => {}, {
  get(_, name) {
    // With a `then`, an `await` of it would never end.
    if (name === "then") return undefined
    return name === Symbol.toPrimitive ? () => "" : anything
  },
  apply: () => anything,
})

/** Return an object with these properties, and those of `rest` for any other. @param {object} own @param {object} [rest] */
function withRest(own, rest = anything) {
  return new Proxy(own, { get: (_, name) => Reflect.get(name in own ? own : rest, name) })
}

/** List the guard's files to import. A workstation that has the same plugin keeps only its own copy. @returns {string[]} */
function entryPoints() {
  const named = process.env.HANDOFF_GUARD ?? ""
  const guard = fs.existsSync(named) ? named : path.join(process.env.HANDOFF_PLUGINS ?? path.dirname(named), path.basename(named))
  if (!fs.statSync(guard).isDirectory()) return [guard]
  const manifest = path.join(guard, "package.json")
  const declared = fs.existsSync(manifest) ? JSON.parse(fs.readFileSync(manifest, "utf8")) : {}
  const names = (declared.omp ?? declared.pi)?.extensions ?? [declared.main ?? "index.ts", "index.js"]
  return names.map((/** @type {string} */ name) => path.join(guard, name)).filter((/** @type {string} */ file) => fs.existsSync(file))
}

/**
 * Return whether an extension of Pi or OMP refuses the call.
 * @param {any} module  The user's code, which may export anything. @param {Pi.Api} agent
 */
async function extensionRefuses(module, agent) {
  /** @type {Handler[]} */
  const handlers = []
  const on = (/** @type {string} */ event, /** @type {Handler} */ handler) => void (event === "tool_call" && handlers.push(handler))
  await (module.default ?? module)(withRest({ on }, agent))
  const context = withRest({ cwd: process.cwd(), hasUI: false })
  for (const handler of handlers) {
    if ((await handler({ type: "tool_call", toolName: "bash", toolCallId: "trial", input: { ...COMMAND } }, context))?.block) return true
  }
  return false
}

/**
 * Give the call to a plugin of opencode, which refuses one by throwing.
 * @param {any} module  The user's code, which may export anything. @param {string} major
 */
async function callPlugin(module, major) {
  const directory = process.cwd()
  if (major === "2") {
    /** @type {Handler[]} */
    const handlers = []
    const hook = (/** @type {string} */ event, /** @type {Handler} */ handler) => void (event === "execute.before" && handlers.push(handler))
    await module.default?.setup?.(withRest({ tool: withRest({ hook }), location: { directory } }))
    for (const handler of handlers) await handler({ tool: "shell", sessionID: "trial", id: "trial", input: { ...COMMAND } })
    return false
  }
  const plugins = module.default?.server ? [module.default.server] : Object.values(module).filter((each) => typeof each === "function")
  for (const plugin of plugins) {
    const hooks = await plugin(withRest({ directory, worktree: directory, $: Bun.$ }))
    await hooks?.["tool.execute.before"]?.({ tool: "bash", sessionID: "trial", callID: "trial" }, { args: { ...COMMAND } })
  }
  return false
}

/** Try each file of the guard, and end the process with the answer. @param {(module: unknown) => Promise<boolean>} refuses */
async function tryGuard(refuses) {
  let status = 0
  try {
    for (const file of entryPoints()) if (await refuses(await import(file))) status = 2
  } catch (error) {
    fs.writeSync(2, `${String(Object(error).message ?? error).split("\n")[0]}\n`)
    status = 1
  }
  // OMP puts a function of its own in the place of `exit` while it loads extensions.
  process.reallyExit(status)
}

const major = process.env.HANDOFF_OPENCODE
if (major) tryGuard((module) => callPlugin(module, major))

/** The entry point for Pi and OMP. @param {Pi.Api} agent */
export default (agent) => tryGuard((module) => extensionRefuses(module, agent))
