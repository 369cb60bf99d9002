// The bridge for Pi.
import { Bridge, fs, path, quietly } from "../shared/board.js"

/** @param {any} pi */
export default function (pi) {
  /** @type {any} The context of the open session. */
  let current
  /** @type {Bridge} */
  let bridge
  const id = () => current.sessionManager.getSessionId()
  /** @param {string} message @param {boolean} good */
  const toast = (message, good) => quietly(() => current.ui.notify(message, good ? "info" : "warning"))

  const interrupt = () => {
    current.abort()
    for (const ask of bridge.sessions.get(id())?.asks.values() ?? []) ask.reply?.(false)
  }

  /** Pi asks no permission itself. An extension does, through one of two dialogs that no event lets us answer. @param {any} ui */
  function watchQuestions(ui) {
    for (const name of ["confirm", "select"]) {
      const show = ui[name].original ?? ui[name].bind(ui)
      ui[name] = async (/** @type {string} */ title, /** @type {any} */ body, /** @type {any} */ options) => {
        const [yes, no] = name === "confirm" ? [true, false] : [/^(yes|allow)( once)?$/i, /^(no|deny|block)$/i].map((word) => body.find((/** @type {string} */ each) => word.test(each)))
        if (!quietly(() => bridge.sessions.get(id())?.busy)) return show(title, body, options)
        const [closing, key, text] = [new AbortController(), String(Math.random()), name === "confirm" ? `${title}\n${body}` : title]
        const reply = yes && ((/** @type {boolean} */ given) => closing.abort({ chosen: given ? yes : no }))
        bridge.update(id(), {}, ({ asks }) => asks.set(key, { text, reply }))
        try {
          const chosen = await show(title, body, { ...options, signal: AbortSignal.any([closing.signal, options?.signal].filter(Boolean)) })
          return closing.signal.aborted ? closing.signal.reason.chosen : chosen
        } finally {
          quietly(() => bridge.update(id(), {}, ({ asks }) => asks.delete(key)))
        }
      }
      ui[name].original = show
    }
  }

  pi.on("session_start", (/** @type {any} */ _, /** @type {any} */ ctx) =>
    quietly(() => {
      current = ctx
      bridge?.close()
      const prompt = (/** @type {string} */ text) => pi.sendUserMessage(text, { deliverAs: "followUp" })
      bridge = new Bridge("pi", { toast: (_, message, good) => toast(message, good), interrupt, prompt })
      quietly(() => watchQuestions(ctx.ui))
      bridge.primer(ctx.cwd)
      const words = process.argv.filter((word, at, all) => ![word, all[at - 1]].some((each) => each?.startsWith("--api-key")))
      const trust = ctx.isProjectTrusted && (ctx.isProjectTrusted() ? "trusted" : "declined")
      bridge.update(id(), { cwd: ctx.cwd, file: ctx.sessionManager.getSessionFile(), arguments: words, trust })
      process.env.HANDOFF_SESSION = id()
      const { parentSession, timestamp } = ctx.sessionManager.getHeader() ?? {}
      if (parentSession) bridge.inherit(id(), path.basename(parentSession, ".jsonl").split("_").at(-1), Date.parse(timestamp) / 1000)
    }),
  )
  pi.on("session_shutdown", () =>
    quietly(() => {
      bridge.close()
      // `pi -c` opens the newest file, which a refused command would have made this old history.
      const began = new Date(current.sessionManager.getHeader().timestamp)
      if (bridge.fence(id())?.successor) fs.utimesSync(current.sessionManager.getSessionFile(), began, began)
    }),
  )
  // A resume starts from the file's last entry, and going back in the tree writes none.
  pi.on("session_tree", () => quietly(() => bridge.fence(id()) || pi.appendEntry("handoff-leaf", {})))

  pi.on("input", () => {
    const refusal = quietly(() => bridge.fence(id())?.message ?? bridge.runsElsewhere(id()))
    if (refusal && !current.hasUI) {
      // `pi -p` would go on to print the answer before this one.
      fs.writeSync(2, `${refusal}\n`)
      bridge.close()
      process.exit(1)
    }
    if (refusal) toast(refusal, false)
    return { action: refusal ? "handled" : "continue" }
  })
  pi.on("session_before_compact", () => (quietly(() => bridge.fence(id())) ? { cancel: true } : undefined))
  pi.on("user_bash", () => {
    const refusal = quietly(() => bridge.fence(id())?.message)
    if (refusal) return { result: { output: refusal, exitCode: 1, cancelled: false, truncated: false } }
  })

  pi.on("before_agent_start", (/** @type {any} */ { systemPrompt }, /** @type {any} */ ctx) =>
    quietly(async () => {
      const [primer, content] = [await bridge.context(id(), ctx.cwd), bridge.takeNote(id())]
      return {
        systemPrompt: primer && `${systemPrompt}\n\n${primer}`,
        message: content && { customType: "handoff", content, display: false },
      }
    }),
  )
  for (const event of ["agent_start", "turn_end"]) {
    pi.on(event, (/** @type {any} */ _, /** @type {any} */ ctx) =>
      quietly(() => {
        bridge.update(id(), { busy: true })
        if (bridge.fence(id())) ctx.abort()
      }),
    )
  }
  pi.on("message_update", () => quietly(() => bridge.heard(id())))
  pi.on("agent_end", () => quietly(() => bridge.update(id(), { busy: false })))

  pi.on("tool_call", async (/** @type {any} */ { toolCallId, toolName, input }) => {
    const reason = await quietly(() => bridge.beforeTool(id(), toolCallId, toolName, input))
    if (reason) return { block: true, reason }
  })
  pi.on("tool_execution_end", (/** @type {any} */ { toolCallId }) => quietly(() => bridge.afterTool(id(), toolCallId)))

  pi.registerCommand("handoff", {
    description: "Move this session to your workstation",
    async handler(/** @type {string} */ words) {
      const { message, good } = await bridge.start(id(), words)
      toast(message, good)
    },
  })
}
