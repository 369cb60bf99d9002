// The part of the OpenCode 2 bridge that runs in each terminal UI: which session is open, and toasts.
import { Bridge, quietly } from "../shared/board.js"

export default {
  id: "handoff-tui",
  /** @param {any} ctx @returns {() => void} */
  setup(ctx) {
    const bridge = new Bridge(
      "opencode2",
      { toast: (_, message, good) => ctx.ui.toast.show({ message, variant: good ? "success" : "warning", duration: 15000 }) },
      { database: process.env.OPENCODE_DB, viewer: true },
    )
    /** @type {string | undefined} */
    let shown
    const follow = () => {
      const { sessionID } = ctx.ui.router.current()
      if (sessionID === shown) return
      if (shown) bridge.update(shown, { closed: true })
      if (sessionID) bridge.update(sessionID, { closed: false })
      shown = sessionID
    }
    const timer = setInterval(() => quietly(follow), 300)
    return () => {
      clearInterval(timer)
      bridge.close()
    }
  },
}
