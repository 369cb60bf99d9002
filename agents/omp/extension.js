// The bridge for OMP: an extension that reports what each session does, and refuses prompts and tools while it is fenced.
// Its subagents run in the same process, and each calls the function below again.
import { answerTrial, Bridge, fs, path, questionText, quietly } from "../shared/board.js"
import { commandLine, sessionOfFile, watchQuestions } from "../shared/pi-family.js"

/** @type {Map<string, {omp: Pi.OmpApi, ctx: Pi.Context}>} By session. */
const open = new Map()
/** @type {Bridge} */
let bridge

// The settings that decide what runs unasked.
const RULES = ["tools.approvalMode", "tools.approval", "bash.patterns", "disabledExtensions"]

/** Return those of the RULES that are set, by whichever file or variable. @param {Pi.OmpSettings} settings */
function rulesOf(settings) {
  return Object.fromEntries(RULES.filter((name) => settings.isConfigured(name)).map((name) => [name, settings.get(name)]))
}

/** Show a message in the session's UI. @param {string} id @param {string} message @param {boolean} good */
function toast(id, message, good) {
  open.get(id)?.ctx.ui.notify(message, good ? "info" : "warning")
}

/** End the session's turn. @param {string} id */
function interrupt(id) {
  open.get(id)?.ctx.abort()
  bridge.withdraw(id)
}

/** Give the session a prompt, after its turn if one is under way. @param {string} id @param {string} text */
function prompt(id, text) {
  const session = open.get(id)
  session?.omp.sendUserMessage(text, session.ctx.isIdle() ? undefined : { deliverAs: "followUp" })
}

/** Subscribe to the events of one session, and add `/workstation`. @param {Pi.OmpApi} omp */
export default function (omp) {
  // Pi may share OMP's folder.
  if (!omp.arktype || answerTrial("omp")) return
  // For an OMP that is one executable: see preload.js.
  if (process.env.HANDOFF_RUN) quietly(() => omp.pi.warmHighlighter())
  let id = ""
  /** @type {Map<string, ToolInput>} The input of each call under way. */
  const calls = new Map()
  /** @type {(Pi.Call & {reason?: string})[]} Requests for approval whose dialog is about to open. */
  const requests = []
  /** @type {Pi.On<string[]>} Subscribe to an event, and keep the handler's failures from OMP. */
  const on = (event, handle) => {
    omp.on(event, (fields, ctx) => {
      // The agent of `/tan` begins with no `session_start`.
      if (!id && !event.startsWith("session_")) quietly(() => begin(fields, ctx))
      return quietly(() => handle(fields, ctx))
    })
  }

  /** Return the whole question behind a dialog, since OMP's own cuts a long command short. @param {string} title */
  function about(title) {
    const request = title.startsWith("Allow tool:") ? requests.shift() : undefined
    const input = request && calls.get(request.toolCallId)
    if (!request || !input) return {}
    const isPlainCommand = request.toolName === "bash" && !input.env
    // Under another name, the command does not hide the call's other arguments.
    const shown = isPlainCommand ? input : { ...input, command: undefined, runs: input.command }
    const harmless = isPlainCommand && !request.reason ? bridge.isHarmless(input.command) : undefined
    return { text: questionText(request.toolName, [], shown), call: request.toolCallId, harmless }
  }

  /** Record the session that has just opened, and close the one before it. @param {unknown} _ @param {Pi.Context} ctx */
  function begin(_, ctx) {
    bridge ??= new Bridge("omp", { toast, interrupt, prompt })
    const sessions = ctx.sessionManager
    const { parentSession, timestamp } = sessions.getHeader() ?? {}
    if (open.delete(id)) bridge.update(id, { closed: true, busy: false })
    id = sessions.getSessionId()
    // A subagent's file lies in a folder named for its parent's. A copy's lies beside its origin's.
    const file = sessions.getSessionFile() ?? ""
    const parent = [...open].find(([, each]) => each.ctx.sessionManager.getSessionFile() === `${path.dirname(file)}.jsonl`)?.[0]
    const starter = parent ?? (!ctx.hasUI && [...open.keys()].find((each) => each !== id && !bridge.sessions.get(each)?.record.closed))
    open.set(id, { omp, ctx })
    if (starter && bridge.sessions.get(starter)) return bridge.update(id, { parent: starter, root: bridge.root(starter), closed: false })
    bridge.update(id, { cwd: ctx.cwd, file, arguments: commandLine(), closed: false })
    bridge.update(id, { rules: quietly(() => rulesOf(omp.pi.settings)), config_files: process.env.PI_CONFIG_FILES ?? "" })
    bridge.primer(ctx.cwd)
    if (ctx.hasUI) quietly(() => watchQuestions(ctx.ui, bridge, () => id, about))
    if (parentSession) bridge.inherit(id, sessionOfFile(parentSession), Date.parse(timestamp) / 1000)
  }
  for (const event of ["session_start", "session_switch", "session_branch"]) on(event, begin)
  on("session_shutdown", (_, { sessionManager }) => {
    if (!open.delete(id)) return
    // `--continue` opens the newest file, and OMP has just noted its exit in this old history.
    const began = new Date(sessionManager.getHeader().timestamp)
    if (bridge.fence(id)?.successor) quietly(() => fs.utimesSync(sessionManager.getSessionFile(), began, began))
    bridge.update(id, { closed: true, busy: false })
  })
  // A resume starts from the file's last entry, and going back in the tree writes none.
  on("session_tree", () => bridge.fence(id) || omp.appendEntry("handoff-leaf", {}))

  const refusal = () => bridge.fence(id)?.message ?? bridge.runsElsewhere(id)
  // This also sees slash commands, of which those that leave the session must still work.
  on("input", ({ text }) => {
    const reason = !/^\/(exit|quit|q|new|resume)\b/.test(text) && refusal()
    if (!reason) return
    toast(id, reason, false)
    return { handled: true }
  })
  on("session_before_compact", () => (bridge.fence(id) ? { cancel: true } : undefined))

  on("before_agent_start", async ({ systemPrompt }, ctx) => {
    const reason = bridge.root(id) === id && !ctx.hasUI && refusal()
    if (reason) {
      // `omp -p` passes no `input`, and would go on to print the answer before this one.
      fs.writeSync(2, `${reason}\n`)
      bridge.close()
      process.reallyExit(1)
    }
    const primer = await bridge.context(id, ctx.cwd)
    const content = refusal() ? undefined : bridge.takeNote(id)
    return {
      systemPrompt: primer && [...systemPrompt, primer],
      message: content && { customType: "handoff", content, display: false },
    }
  })
  // A prompt on the command line, and the turn that a finished job starts, pass no `input` either.
  for (const event of ["agent_start", "turn_end"]) {
    on(event, (_, ctx) => {
      bridge.update(id, { busy: true, gave_up: undefined })
      const reason = refusal()
      if (!reason) return
      ctx.abort()
      if (event === "agent_start") toast(id, reason, false)
    })
  }
  on("message_update", () => bridge.heard(id))
  on("auto_retry_start", ({ errorMessage, delayMs }) => bridge.update(id, { busy: true, retry: errorMessage, retry_at: (Date.now() + delayMs) / 1000 }))
  on("auto_retry_end", ({ success }) => bridge.update(id, { retry: undefined, gave_up: !success }))
  on("agent_end", ({ willContinue }, ctx) => {
    const settle = () => bridge.update(id, { busy: false })
    if (!willContinue) return settle()
    // OMP also sets `willContinue` when it only waits for a job, and sends no further event if that job is cancelled.
    const settleIfIdle = () => {
      if (!ctx.isIdle() || bridge.sessions.get(id)?.record.retry) return
      settle()
      clearInterval(timer)
    }
    const timer = setInterval(() => quietly(settleIfIdle), 200)
    timer.unref?.()
  })

  on("tool_call", async ({ toolCallId, toolName, input }) => {
    // Its shell is given a copy of the environment that was made earlier. An `env` in the call would stay in the history.
    quietly(() => (omp.pi.settings.getShellConfig().env.HANDOFF_SESSION = bridge.root(id)))
    calls.set(toolCallId, input)
    const reason = await bridge.refusal(id, input)
    if (reason) return { block: true, reason }
  })
  // OMP sends `tool_call` for a whole batch before it runs any, and an interrupt drops those that have not begun.
  on("tool_execution_start", ({ toolCallId, toolName, args }) => ["task", "hub"].includes(toolName) || bridge.toolBegins(id, toolCallId, toolName, args))
  on("tool_approval_requested", (request) => void requests.push(request))
  on("tool_execution_end", ({ toolCallId }) => {
    calls.delete(toolCallId)
    bridge.afterTool(id, toolCallId)
  })

  // /handoff is OMP's own.
  omp.registerCommand("workstation", {
    description: "Move this session to your workstation",
    async handler(words) {
      const { message, good } = await bridge.start(id, words)
      toast(id, message, good)
    },
  })
}
