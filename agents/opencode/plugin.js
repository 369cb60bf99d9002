// One plugin file serves both majors: 1.x takes its hooks from `server`, and OpenCode 2 calls `setup`.
import { server } from "./v1.js"
import { setup } from "./v2.js"

export default { id: "handoff", server, setup }
