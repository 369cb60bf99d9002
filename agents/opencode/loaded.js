// What a running opencode has loaded, for the session's record: see handoff/adapters/support/opencode/readback.py.
import { Bridge, quietly } from "../shared/board.js"

// These add to its settings. The first may hold a key, so only its presence is noted.
const CONTENT = "OPENCODE_CONFIG_CONTENT"
const VARIABLES = ["OPENCODE_PERMISSION", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_DISABLE_PROJECT_CONFIG"]

/**
 * Return the editor or app that runs this process, and the program that it has started. A terminal has neither.
 * handoff/adapters/support/opencode/program.py tells the same from outside.
 * @returns {{host?: string, program?: string}}
 */
function hosting() {
  if (process.env.HANDOFF_RUN) return {}
  // Only the desktop app runs opencode under Node.
  if (!process.versions.bun) return { host: "opencode-desktop" }
  const command = process.argv.find((word) => ["serve", "web", "acp", "run"].includes(word)) ?? "run"
  if (command === "run" || process.argv.includes("--service") || process.argv.includes("--stdio")) return {}
  return { host: command === "acp" ? "acp" : "server", program: process.execPath }
}

/**
 * Ask opencode what it has loaded, and add the answer to every later record. On the workstation the launcher asks the server itself.
 * @param {Bridge} bridge @param {() => Promise<{plugins: string[], skills: string[][]}>} ask  Each skill is a name and a path.
 */
function noteLoaded(bridge, ask) {
  if (process.env.HANDOFF_RUN) return
  const variables = Object.fromEntries(VARIABLES.filter((name) => process.env[name]).map((name) => [name, process.env[name]]))
  bridge.common.launch = { variables, has_content: Boolean(process.env[CONTENT]), ...hosting() }
  quietly(async () => (bridge.common.set_up = await ask()))
}

export { hosting, noteLoaded }
