// The bridge for Pi: an extension that reports what the session does, and refuses prompts and tools while it is fenced.
import { answerTrial, Bridge, fs, quietly } from "../shared/board.js"
import { commandLine, sessionOfFile, watchQuestions } from "../shared/pi-family.js"

/** Subscribe to Pi's events, and add `/handoff`. @param {Pi.Api} pi */
export default function (pi) {
  // OMP may share Pi's folder, and has a bridge of its own.
  if (pi.arktype || answerTrial("pi")) return
  /** @type {Pi.Context} The context of the open session. */
  let current
  /** @type {Bridge} */
  let bridge
  const id = () => current.sessionManager.getSessionId()
  /** @param {string} message @param {boolean} good */
  const toast = (message, good) => quietly(() => current.ui.notify(message, good ? "info" : "warning"))

  const interrupt = () => {
    current.abort()
    bridge.withdraw(id())
  }

  pi.on("session_start", (_, ctx) =>
    quietly(() => {
      current = ctx
      bridge?.close()
      const prompt = (/** @type {string} */ _, /** @type {string} */ text) => pi.sendUserMessage(text, { deliverAs: "followUp" })
      bridge = new Bridge("pi", { toast: (_, message, good) => toast(message, good), interrupt, prompt })
      // Pi asks no permission itself. An extension does.
      quietly(() => watchQuestions(ctx.ui, bridge, id))
      bridge.primer(ctx.cwd)
      const trust = ctx.isProjectTrusted && (ctx.isProjectTrusted() ? "trusted" : "declined")
      bridge.update(id(), { cwd: ctx.cwd, file: ctx.sessionManager.getSessionFile(), arguments: commandLine(), trust })
      process.env.HANDOFF_SESSION = id()
      const { parentSession, timestamp } = ctx.sessionManager.getHeader() ?? {}
      if (parentSession) bridge.inherit(id(), sessionOfFile(parentSession), Date.parse(timestamp) / 1000)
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

  pi.on("before_agent_start", ({ systemPrompt }, ctx) =>
    quietly(async () => {
      const primer = await bridge.context(id(), ctx.cwd)
      const content = bridge.takeNote(id())
      return {
        systemPrompt: primer && `${systemPrompt}\n\n${primer}`,
        message: content && { customType: "handoff", content, display: false },
      }
    }),
  )
  for (const event of ["agent_start", "turn_end"]) {
    pi.on(event, (_, ctx) =>
      quietly(() => {
        bridge.update(id(), { busy: true, settled: undefined })
        if (bridge.fence(id())) ctx.abort()
      }),
    )
  }
  pi.on("message_update", () => quietly(() => bridge.heard(id())))
  pi.on("agent_end", () => quietly(() => bridge.update(id(), { busy: false })))
  // A run ends before each further try too. This says that none follows.
  pi.on("agent_settled", ({ aborted }) => quietly(() => bridge.update(id(), { settled: aborted ? "aborted" : "ended" })))

  pi.on("tool_call", async ({ toolCallId, toolName, input }) => {
    const reason = await quietly(() => bridge.beforeTool(id(), toolCallId, toolName, input))
    if (reason) return { block: true, reason }
  })
  pi.on("tool_execution_end", ({ toolCallId }) => quietly(() => bridge.afterTool(id(), toolCallId)))

  pi.registerCommand("handoff", {
    description: "Move this session to your workstation",
    async handler(words) {
      const { message, good } = await bridge.start(id(), words)
      toast(message, good)
    },
  })
}
