// The part of the bridge that runs in each terminal UI: 1.x calls `tui`, and OpenCode 2 calls `setup`.
// Both report what the user has chosen there. OpenCode 2 also says which session is open, and shows toasts.
import { Bridge, quietly } from "../shared/board.js"
import { followChoices } from "./choices.js"

/** Return the model of 1.x that these labels name. @param {Ui.Provider[]} providers @param {string[]} labels */
function modelNamed(providers, labels) {
  for (const provider of providers) {
    const at = labels.lastIndexOf(provider.name)
    const named = at > 0 ? Object.values(provider.models).filter(({ name }) => name === labels[at - 1]) : []
    if (named.length === 1) return { providerID: provider.id, modelID: named[0].id, variant: labels[at + 1] }
  }
}

export default {
  id: "handoff-tui",
  /** Start in the UI of 1.x. @param {Ui.V1Api} api */
  async tui(api) {
    /** @type {Ui.Agent[]} */
    let agents = []
    quietly(async () => (agents = (await api.client.app.agents()).data.map(({ name }) => ({ id: name, name }))))
    const session = () => api.route.current.params?.sessionID
    const model = (/** @type {string[]} */ labels) => modelNamed(api.state.provider, labels)
    api.lifecycle.onDispose(followChoices("opencode", { renderer: api.renderer, session, agents: () => agents, model }))
  },
  /** Start in the UI of OpenCode 2. @param {Ui.V2Context} ctx @returns {() => void} Stops it. */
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
    const agents = () => ctx.data.location.agent.list(ctx.location) ?? []
    const stop = followChoices("opencode2", { renderer: ctx.renderer, session: () => shown, agents, model: () => ctx.ui.model?.current() })
    return () => {
      stop()
      clearInterval(timer)
      bridge.close()
    }
  },
}
