// What a running opencode has loaded, for the session's record: see handoff/adapters/support/opencode/readback.py.
import { Bridge, quietly } from "../shared/board.js"

// These add to its settings. The first may hold a key, so only its presence is noted.
const CONTENT = "OPENCODE_CONFIG_CONTENT"
const VARIABLES = ["OPENCODE_PERMISSION", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_DISABLE_PROJECT_CONFIG"]

/**
 * Ask opencode what it has loaded, and add the answer to every later record. On the workstation the launcher asks the server itself.
 * @param {Bridge} bridge @param {() => Promise<{plugins: string[], skills: string[][]}>} ask  Each skill is a name and a path.
 */
function noteLoaded(bridge, ask) {
  if (process.env.HANDOFF_RUN) return
  const variables = Object.fromEntries(VARIABLES.filter((name) => process.env[name]).map((name) => [name, process.env[name]]))
  bridge.common.launch = { variables, has_content: Boolean(process.env[CONTENT]) }
  quietly(async () => (bridge.common.set_up = await ask()))
}

export { noteLoaded }
