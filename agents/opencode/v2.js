// The bridge for OpenCode 2: a plugin in its server that reports what each session does, and refuses prompts and tools
// while it is fenced. tui.js does what only the terminal UI can.
import { answerTrial, Bridge, questionText, quietly } from "../shared/board.js"
import { noteLoaded } from "./loaded.js"

/**
 * Return what the rules say to an action on a resource. The last rule that matches decides, as in OpenCode.
 * @param {string[][]} rules @param {string} action @param {string} resource
 */
function effectOf(rules, action, resource) {
  /** @param {string} pattern @param {string} text */
  const matches = (pattern, text) => {
    const source = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&").replace(/\*/g, ".*").replace(/\?/g, ".")
    return new RegExp(`^${source.replace(/ \.\*$/, "( .*)?")}$`, "s").test(text)
  }
  return rules.findLast((rule) => matches(rule[0], action) && matches(rule[1], resource))?.[2] ?? "ask"
}

/**
 * Have OpenCode renew a provider's token, in a server that runs only for this: see handoff/adapters/opencode2/sign_ins.py.
 * The plugin that knows how to renew may load after ours, and until then the old token comes back.
 * @param {V2.Connections} connections @param {string} provider
 */
async function renew(connections, provider) {
  const deadline = Date.now() + 4000
  while (Date.now() < deadline) {
    const token = await quietly(async () => connections.resolve(await connections.active(provider)))
    if (!token || token.expires > Date.now() + 300_000) return
    await new Promise((resolve) => setTimeout(resolve, 100))
  }
}

/** Add the plugin's hooks for one folder. @param {V2.Context} ctx @returns {Promise<(() => void) | undefined>} Stops the plugin. */
async function setup(ctx) {
  // 1.x calls this too, with a smaller context.
  if (!ctx.session || answerTrial("opencode2")) return
  if (process.env.HANDOFF_RENEW) return void renew(ctx.integration.connection, process.env.HANDOFF_RENEW)
  const directory = ctx.location.directory
  const host = {
    interrupt: (/** @type {string} */ sessionID) => ctx.session.interrupt({ sessionID }),
    prompt: (/** @type {string} */ sessionID, /** @type {string} */ text) => ctx.session.prompt({ sessionID, text }),
  }
  // The user's server outlives its UIs, so there an idle session is live only if a UI says that it shows it.
  const bridge = new Bridge("opencode2", host, { database: process.env.OPENCODE_DB, background: !process.env.HANDOFF_RUN })
  bridge.primer(directory)
  /** @type {Record<string, string[][]> | undefined} By agent. Only a handoff's server has them. */
  const laptopRules = quietly(() => JSON.parse(process.env.HANDOFF_RULES ?? ""))
  /** @type {Map<string | undefined, ToolInput>} The arguments of running calls. */
  const calls = new Map()

  const askLoaded = async () => {
    const [plugins, skills] = await Promise.all([ctx.plugin.list(), ctx.skill.list()])
    return {
      plugins: plugins.data.filter(({ state }) => state.status === "active").flatMap(({ source }) => source.path || []),
      skills: skills.data.map(({ name, path }) => [name, path]),
    }
  }

  /** Make sure that the session and those that started it are recorded. @param {string} sessionID */
  const know = async (sessionID) => {
    if (bridge.sessions.get(sessionID)?.record.cwd) return
    const info = await quietly(() => ctx.session.get({ sessionID }))
    if (info) bridge.update(sessionID, { parent: info.parentID, cwd: info.location.directory, title: info.title })
    if (info?.parentID) await know(info.parentID)
    const origin = info?.fork?.sessionID
    if (origin) quietly(() => bridge.inherit(sessionID, origin, new Date(info.time.created).getTime() / 1000))
    quietly(async () => {
      const listed = await ctx.agent.list()
      const agents = Array.isArray(listed) ? listed : listed.data
      const rulesOf = (/** @type {V2.Agent} */ agent) => agent.permissions.map((r) => [r.action, r.resource, r.effect])
      bridge.common.rules = Object.fromEntries(agents.map((agent) => [agent.id, rulesOf(agent)]))
    })
  }

  await ctx.session.hook("prompt", async ({ sessionID }) => {
    await know(sessionID)
    const refusal = bridge.enter(sessionID)
    if (!refusal) {
      noteLoaded(bridge, askLoaded)
      const text = bridge.takeNote(sessionID)
      if (text) await quietly(() => ctx.session.synthetic({ sessionID, text, description: "This session has moved.", resume: false }))
      return bridge.update(sessionID, { error: undefined, attempts: 0 })
    }
    // With no UI to show a toast, only an error in the next hook reaches the user.
    if (!bridge.others(sessionID).some(({ viewer }) => viewer) && !bridge.sessions.get(sessionID)?.busy) return
    // Later than the UI's own "UnexpectedStatus: 500", which it then replaces.
    const toast = { session: sessionID, kind: "toast", message: refusal, at: Date.now() / 1000 }
    setTimeout(() => bridge.write("signals", `${sessionID}.toast`, toast), 300)
    throw new Error(refusal)
  })

  await ctx.session.hook("context", async ({ sessionID, system }) => {
    await know(sessionID)
    const refusal = bridge.enter(sessionID)
    if (refusal) throw new Error(refusal)
    const text = await quietly(() => bridge.context(sessionID, directory))
    if (text) system.push({ type: "text", text })
  })

  await ctx.tool.hook("execute.before", async ({ sessionID, id, tool, input }) => {
    calls.set(id, input)
    const refusal = await bridge.beforeTool(sessionID, id, tool, input, tool === "subagent")
    if (refusal) throw new Error(refusal)
  })

  // An `opencode` that the agent runs would otherwise start the user's service on the dedicated database.
  await ctx.shell.hook("create.before", ({ env }) =>
    quietly(() => process.env.HANDOFF_RUN && ["OPENCODE_DB", "HANDOFF_AUTO", "HANDOFF_RULES", "HANDOFF_CWD"].forEach((name) => delete env[name])),
  )

  await ctx.permission.hook("evaluate", (request) =>
    quietly(async () => {
      const rules = laptopRules?.[request.agent] ?? laptopRules?.build
      const effects = rules ? request.resources.map((each) => effectOf(rules, request.action, each)) : []
      request.effect = ["deny", "ask"].find((effect) => effect === request.effect || effects.includes(effect)) ?? request.effect
      // --auto lives in the UI, which on the workstation attaches only once the turn is under way.
      if (process.env.HANDOFF_AUTO && request.effect === "ask") request.effect = "allow"
      const command = request.action === "shell" && request.effect === "ask" ? calls.get(request.source?.id)?.command : undefined
      if (command && (await bridge.isHarmless(command))) request.effect = "allow"
    }),
  )

  await ctx.command.transform((commands) =>
    commands.add({
      name: "handoff",
      description: "Move this session to your workstation",
      async execute({ sessionID, prompt }) {
        await know(sessionID)
        const answer = await bridge.start(sessionID, prompt.text)
        bridge.write("signals", `${sessionID}.toast`, { session: sessionID, kind: "toast", at: Date.now() / 1000, ...answer })
      },
    }),
  )

  /** Bring the session's record up to date with an event. @param {string} type @param {ServerEventData} data */
  function onEvent(type, data) {
    const id = data.sessionID ?? data.form?.sessionID
    // Events of every folder arrive here; hooks, only those of ours.
    if (!bridge.sessions.has(id)) return
    if (type === "session.renamed") bridge.update(id, { title: data.title })
    else if (type === "session.execution.started") bridge.update(id, { busy: true })
    else if (type.startsWith("session.execution.")) {
      const error = data.error && [data.error.status, data.error.message].filter(Boolean).join(" ")
      bridge.update(id, { busy: false, error })
    } else if (type === "session.retry.scheduled") bridge.update(id, { retry: data.error?.message, attempts: data.attempt, retry_at: +new Date(data.at) / 1000 })
    else if (type === "session.tool.success" || type === "session.tool.failed") {
      calls.delete(data.id)
      bridge.afterTool(id, data.id)
    } else if (type === "permission.asked") {
      const text = questionText(data.action, data.resources, calls.get(data.source?.id))
      const reply = (/** @type {boolean} */ yes) => ctx.permission.reply({ sessionID: id, requestID: data.id, decision: yes ? "once" : "reject" })
      bridge.update(id, {}, ({ asks }) => asks.set(data.id, { call: data.source?.id, text, reply }))
    } else if (type === "form.created") bridge.update(id, {}, ({ asks }) => asks.set(data.form.id, { text: data.form.title }))
    else if (/^(permission|form)\.(replied|cancelled)$/.test(type)) bridge.update(id, {}, ({ asks }) => asks.delete(data.requestID ?? data.id))
    else if (/^session\.(text|reasoning|tool)\./.test(type)) bridge.heard(id)
  }

  const stop = new AbortController()
  quietly(async () => {
    for await (const event of ctx.event.subscribe({ signal: stop.signal })) quietly(() => onEvent(event.type, event.data ?? {}))
  })
  return () => {
    stop.abort()
    bridge.close()
  }
}

export { setup }
