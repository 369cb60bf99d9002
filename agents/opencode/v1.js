// The bridge for opencode 1.x: a plugin that reports what each session does, and refuses prompts and tools while it is fenced.
import { answerTrial, Bridge, fs, path, questionText, quietly } from "../shared/board.js"
import { hosting, noteLoaded } from "./loaded.js"

// opencode retries an error that looks transient, such as one with "500" in a host's name. So this text names nothing.
const STOPPED = "This session was handed off and goes on at the workstation. `handoff status` says where."
const LOOKS_TRANSIENT = /429|50[0234]|524|rate[-_]limit|overloaded|unavailable|error|terminated|exhausted|getaddrinfo|enotfound|eai_again|econn|etimedout/i
// An editor or app shows no toast, only a turn's error. So its turn gets this long to reach a request and be refused.
const HOSTED_SETTLE_MILLISECONDS = 3000
const ONLY_FOR_ITS_ERROR = "<handoff>Why has this turn stopped?</handoff>"

// On the workstation the server starts before the files arrive. Plugins expect the session's folder, as under the UI.
const SESSION_FOLDER = process.env.HANDOFF_CWD
if (SESSION_FOLDER) quietly(() => process.chdir(SESSION_FOLDER))

/**
 * Return the rules for the workstation: the laptop's permission rules, and after them what this machine denies by name.
 * @param {V1.Rules} theirs @param {V1.Rules} ours @returns {V1.RuleTable}
 */
function narrowed(theirs, ours) {
  /** @param {V1.Rules} rules @returns {V1.RuleTable} */
  const table = (rules) => (typeof rules === "string" ? { "*": rules } : { ...rules })
  const rules = table(theirs)
  for (const [tool, patterns] of Object.entries(table(ours))) {
    const denied = Object.entries(table(patterns)).filter(([, effect]) => effect === "deny")
    const blanket = tool === "*" || (typeof patterns !== "string" && denied.some(([pattern]) => pattern === "*"))
    if (!denied.length || blanket) continue
    const kept = table(rules[tool])
    for (const [pattern] of denied) delete kept[pattern]
    delete rules[tool]
    rules[tool] = typeof patterns === "string" ? patterns : { ...kept, ...Object.fromEntries(denied) }
  }
  return rules
}

/** Return the plugin's hooks for one folder. @param {{client: V1.Client, directory: string}} input @returns {Promise<V1.Hooks>} */
async function server({ client, directory }) {
  if (answerTrial("opencode")) return {}
  /** @param {string} message @param {boolean} good */
  const toast = (message, good) =>
    quietly(() => client.tui.showToast({ body: { title: "handoff", message, variant: good ? "success" : "warning", duration: 15000 } }))
  const isHosted = Boolean(hosting().host)
  /** @type {Set<string>} The sessions whose last turn was aborted, and has been explained. */
  const explained = new Set()
  const bridge = new Bridge(
    "opencode",
    {
      toast: (_, message, good) => toast(message, good),
      async interrupt(id) {
        await client.session.abort({ path: { id } })
        // An abort gives no reason. So an editor or app is sent the error of a prompt, which `chat.message` refuses.
        if (!isHosted || !bridge.fence(id) || bridge.root(id) !== id || explained.has(id)) return
        explained.add(id)
        await bridge.host.prompt?.(id, ONLY_FOR_ITS_ERROR)
      },
      // The agent and model are named, or `plan` would become `build`.
      async prompt(id, text) {
        const info = (await client.session.messages({ path: { id } })).data.findLast((each) => each.info.role === "user")?.info
        if (!info) return
        const { providerID, modelID, variant = info.variant } = info.model
        await client.session.promptAsync({ path: { id }, body: { parts: [{ type: "text", text }], agent: info.agent, model: { providerID, modelID }, variant } })
      },
      // The two calls that `opencode export` makes, without the second that it takes to start.
      async export({ sessions, folder }) {
        for (const id of sessions) {
          const [info, messages] = await Promise.all([client.session.get({ path: { id } }), client.session.messages({ path: { id } })])
          const file = path.join(folder, `${id}.json`)
          fs.writeFileSync(`${file}.draft`, JSON.stringify({ info: info.data, messages: messages.data }), { mode: 0o600 })
          fs.renameSync(`${file}.draft`, file)
        }
      },
    },
    { database: process.env.OPENCODE_DB },
  )
  bridge.primer(directory)
  if (isHosted) bridge.settleMilliseconds = HOSTED_SETTLE_MILLISECONDS
  /** Return the error that stops a fenced session. In an editor or app it says where the session went. @param {string} message */
  const stopped = (message) => {
    const named = isHosted ? [message, `${message.split(". ")[0]}. \`handoff status\` says more.`] : []
    const text = named.find((each) => !LOOKS_TRANSIENT.test(each)) ?? STOPPED
    // A refused prompt is reported by its stack.
    return Object.assign(new Error(text), isHosted && { stack: text })
  }
  const inTerminalUi = process.argv.some((word) => word.endsWith("tui/worker.js"))
  /** @type {Map<string, ToolInput>} The arguments of running calls. */
  const calls = new Map()
  let ownsCommand = false
  /** @type {string[]} */
  let plugins = []
  const askLoaded = async () => {
    const skills = (await quietly(() => client._client.get({ url: "/skill" })))?.data ?? []
    return { plugins, skills: skills.map(({ name, location }) => [name, location]) }
  }

  /** Record a session's parent, folder and title. @param {V1.Session} info */
  const learn = (info) => bridge.update(info.id, { parent: info.parentID, cwd: info.directory, title: info.title })
  /** Make sure that the session and those that started it are recorded. @param {string} id */
  const know = async (id) => {
    if (bridge.sessions.get(id)?.record.cwd) return
    const info = (await quietly(() => client.session.get({ path: { id } })))?.data
    if (info) learn(info)
    if (info?.parentID) await know(info.parentID)
  }
  /** Fence a fork of a session that is away. Nothing names a fork's origin, but its messages keep their times. @param {string} id */
  const inherit = async (id) => {
    if (!/ \(fork #\d+\)$/.test(bridge.sessions.get(id)?.record.title ?? "")) return
    /** @param {string} id */
    const began = async (id) => (await client.session.messages({ path: { id } })).data?.[0]?.info.time.created
    const away = bridge.names("fences").filter((other) => other !== id && bridge.read("fences", other)?.since)
    const first = away.length ? await began(id) : undefined
    if (!first) return
    for (const other of away) {
      if ((await began(other)) === first) bridge.inherit(id, other, (await client.session.get({ path: { id } })).data.time.created / 1000)
    }
  }

  /** Record a permission prompt, and approve it if it needs no user. @param {ServerEventData} asked */
  async function onPermission({ id, sessionID, permission, patterns, tool }) {
    const text = questionText(permission, patterns ?? [], calls.get(tool?.callID))
    const reply = (/** @type {boolean} */ yes) =>
      client.postSessionIdPermissionsPermissionId({ path: { id: sessionID, permissionID: id }, body: { response: yes ? "once" : "reject" } })
    bridge.update(sessionID, {}, ({ asks }) => asks.set(id, { call: tool?.callID, text, reply }))
    const command = permission === "bash" ? calls.get(tool?.callID)?.command : undefined
    // `opencode attach` has no --auto, so on the workstation the bridge does what that flag does in the laptop's UI.
    const approved = process.env.HANDOFF_AUTO || (await bridge.isHarmless(command))
    if (approved && !bridge.fence(sessionID)) await reply(true)
  }

  /** Bring the session's record up to date with an event. @param {string} type @param {ServerEventData} data */
  function onEvent(type, data) {
    const id = data.sessionID
    if (type === "session.created" || type === "session.updated") learn(data.info)
    else if (type === "session.deleted") bridge.update(data.info.id, { closed: true, busy: false })
    else if (type === "session.status" && data.status.type === "retry") {
      bridge.update(id, { busy: true, retry: data.status.message, attempts: data.status.attempt, retry_at: data.status.next / 1000 })
    } else if (type === "session.status") bridge.update(id, { busy: data.status.type === "busy" })
    else if (type === "session.error" && id && !["MessageAbortedError", "ContextOverflowError"].includes(data.error?.name)) {
      // The turn goes on after an overflow: opencode compacts the history.
      const { message, statusCode } = data.error?.data ?? {}
      bridge.update(id, { error: [statusCode, message ?? data.error?.name].filter(Boolean).join(" ") })
    } else if (type === "message.part.updated" && ["completed", "error"].includes(data.part.state?.status)) {
      calls.delete(data.part.callID)
      bridge.afterTool(data.part.sessionID, data.part.callID)
    } else if (type.startsWith("message.part.")) bridge.heard(id)
    else if (type === "permission.asked") return onPermission(data)
    else if (type === "question.asked") {
      bridge.update(id, {}, ({ asks }) => asks.set(data.id, { call: data.tool?.callID, text: data.questions?.[0]?.question ?? "a question" }))
    } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) bridge.update(id, {}, ({ asks }) => asks.delete(data.requestID))
  }

  return {
    dispose: async () => bridge.close(),
    event: async ({ event }) => quietly(() => onEvent(event.type, event.properties ?? {})),

    config: async (config) =>
      quietly(() => {
        const agents = Object.entries(config.agent ?? {})
        if (process.env.HANDOFF_RULES) {
          const theirs = JSON.parse(process.env.HANDOFF_RULES)
          config.permission = narrowed(theirs.permission, config.permission)
          for (const name of new Set([...agents.map(([name]) => name), ...Object.keys(theirs.agent)])) {
            config.agent ??= {}
            const agent = (config.agent[name] ??= {})
            agent.permission = narrowed(theirs.agent[name], agent.permission)
          }
        }
        const agent = Object.fromEntries(agents.filter(([, each]) => each.permission).map(([name, each]) => [name, each.permission]))
        plugins = (config.plugin ?? []).map((each) => (Array.isArray(each) ? each[0] : each))
        bridge.common.rules = { permission: config.permission ?? {}, agent }
        // Alis Build's plugin has a /handoff too. Ours takes the name, whichever loads first.
        config.command = { ...config.command, handoff: { template: "Run `handoff start`.", description: "Move this session to your workstation" } }
        ownsCommand = true
      }),

    async "command.execute.before"({ command, sessionID, arguments: words }) {
      if (command !== "handoff" || !ownsCommand) return
      await know(sessionID)
      const { message, good } = await bridge.start(sessionID, words)
      toast(message, good)
      // The only way to keep a command's template from the model. Nothing is written, and no error shows.
      throw new Error(isHosted ? message : "handled by handoff")
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      if (parts[0]?.text === ONLY_FOR_ITS_ERROR) {
        throw stopped(bridge.fence(sessionID)?.message ?? "A handoff stopped this turn, and was then cancelled.")
      }
      explained.delete(sessionID)
      await know(sessionID)
      await quietly(() => inherit(sessionID))
      noteLoaded(bridge, askLoaded)
      const busy = bridge.sessions.get(sessionID)?.busy
      const refusal = bridge.enter(sessionID)
      // A rehearsal is let through to `chat.params`, and stopped there.
      if (refusal && !bridge.fence(sessionID)?.rehearsal) {
        // Later than the UI's own "Failed to send prompt", which it then replaces.
        setTimeout(() => toast(refusal, false), 300)
        if (process.argv.includes("run") && !inTerminalUi) fs.writeSync(2, `${refusal}\n`)
        throw stopped(refusal)
      }
      bridge.update(sessionID, { error: undefined, attempts: 0 })
      const text = parts.length && bridge.takeNote(sessionID)
      // Parts are ordered by id, which begins with the time.
      if (text) parts.push({ id: `${parts[parts.length - 1].id.slice(0, -8)}zzzzzzzz`, messageID: message.id, sessionID, type: "text", text, synthetic: true })
      // A message that asks for no reply starts no turn, and no event would say so.
      if (!busy) setTimeout(() => quietly(() => settle(sessionID)), 2000).unref?.()
      if (!inTerminalUi || bridge.root(sessionID) !== sessionID) return
      // The UI shows one session: those that it left idle are no longer live.
      for (const [id, other] of bridge.sessions) {
        if (id !== sessionID && !other.busy && !other.record.closed) bridge.update(id, { closed: true })
      }
    },

    async "chat.params"({ sessionID }) {
      await know(sessionID)
      const fence = bridge.fence(sessionID)
      if (fence) throw stopped(fence.message ?? STOPPED)
    },

    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      const primer = sessionID && (await quietly(() => bridge.context(sessionID, directory)))
      if (primer) system.push(primer)
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      calls.set(callID, args)
      const refusal = await bridge.beforeTool(sessionID, callID, tool, args, tool === "task")
      if (refusal) throw new Error(refusal)
    },

    async "shell.env"({ sessionID, callID }, { env }) {
      if (!sessionID) return
      await know(sessionID)
      // A call that we have not seen is the user's own `!command`.
      if (!calls.has(callID) && bridge.fence(sessionID)) throw new Error(STOPPED)
      env.HANDOFF_SESSION = bridge.root(sessionID)
      if (!process.env.HANDOFF_RUN) return
      for (const name of ["OPENCODE_DB", "OPENCODE_SERVER_PASSWORD", "OPENCODE_PASSWORD", "HANDOFF_AUTO", "HANDOFF_RULES", "HANDOFF_CWD"]) env[name] = ""
    },
  }

  /** Record the session as idle if the server runs no turn for it. @param {string} id */
  async function settle(id) {
    const asked = Date.now()
    const running = (await client.session.status()).data
    if (running && !running[id] && (bridge.sessions.get(id)?.changed ?? 0) < asked) bridge.update(id, { busy: false })
  }
}

export { server }
