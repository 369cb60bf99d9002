// What every JavaScript bridge does: read fences, keep session records, and ask `handoff` about the rest.
// `handoff install` puts this text at the top of each bridge, with SETUP filled in, so that a bridge needs no other file.
// People sync these files between machines, so the text is the same everywhere, and finds this machine's folders as it loads.
import { execFile, execFileSync } from "node:child_process"
import { randomBytes } from "node:crypto"
import fs from "node:fs"
import os from "node:os"
import path from "node:path"

/** @type {{bridge: string}} */
const SETUP = {}
const LOADED = Date.now() / 1000
const ASK_MILLISECONDS = 1500
// Lets a turn whose tool has just ended stop by itself, at its next request.
const SETTLE_MILLISECONDS = 150

/**
 * @typedef {object} Host  What only the agent's own API can do.
 * @property {(session: string, message: string, good: boolean) => unknown} [toast]
 * @property {(session: string) => unknown} [interrupt]
 * @property {(session: string, text: string) => unknown} [prompt]
 * @property {(request: {sessions: string[], folder: string}) => Promise<void>} [export]
 */

/**
 * @typedef {object} Tracked
 * @property {Record<string, any>} record  What is written to the board.
 * @property {Map<string, string>} tools  Running calls, by id.
 * @property {Map<string, {call?: string, text: string, id?: string, reply?: (yes: boolean) => unknown}>} asks
 *   Open questions to the user, by the agent's id. A permission prompt has a way to `reply`, and an id of ours.
 * @property {boolean} busy
 * @property {number} changed
 */

/** The same token as handoff/system/birth.py. @param {number} [pid] @returns {string} */
function birth(pid = process.pid) {
  if (process.platform !== "linux") {
    const env = { PATH: "/bin:/usr/bin", LC_ALL: "C", TZ: "UTC" }
    return execFileSync("ps", ["-o", "lstart=", "-p", String(pid)], { env, encoding: "utf8" }).trim()
  }
  const stat = fs.readFileSync(`/proc/${pid}/stat`, "utf8")
  const boot = fs.readFileSync("/proc/sys/kernel/random/boot_id", "utf8").slice(0, 8)
  return `${boot}:${stat.slice(stat.lastIndexOf(")") + 2).split(" ")[19]}`
}

/** Run it, and let no failure of ours reach the agent. @template T @param {() => T} action @returns {T | undefined} */
function quietly(action) {
  try {
    const result = action()
    return result instanceof Promise ? /** @type {T} */ (result.catch(() => undefined)) : result
  } catch {
    return undefined
  }
}

/**
 * Find this machine's hook script and board. A machine without handoff has neither, and there the bridge does nothing.
 * @returns {{script?: string, board?: string}}
 */
function findHandoff() {
  const home = process.env.HOME || os.homedir()
  /** @param {string} variable @param {string} name @returns {string[]} */
  const moved = (variable, name) => (path.isAbsolute(process.env[variable] ?? "") ? [`${process.env[variable]}/handoff/${name}`] : [])
  const script = [`${home}/.local/share/handoff/hook.sh`, ...moved("XDG_DATA_HOME", "hook.sh")].find((each) => fs.existsSync(each))
  // `install` makes the first a link if XDG_STATE_HOME has moved the board, since an agent may not have that variable.
  const usual = `${home}/.local/state/handoff/board`
  const link = quietly(() => fs.readlinkSync(`${usual}-moved`))
  const board = link ?? [...moved("XDG_STATE_HOME", "board"), usual].find((each) => fs.existsSync(each))
  return { script, board: board ?? (script && usual) }
}

/** A short label for a tool call. @param {string} tool @param {any} input @returns {string} */
function describe(tool, input) {
  const subject = input?.command ?? input?.filePath ?? input?.path ?? input?.description
  return typeof subject === "string" ? `${tool}: ${subject.slice(0, 200)}` : tool
}

/** All that a permission prompt asks for. @param {string} action @param {string[]} resources @param {any} input  Of its call. */
function questionText(action, resources, input) {
  const named = `${action}: ${resources.join(", ")}`
  if (typeof input?.command === "string") return ["bash", "shell"].includes(action) ? `${action}: ${input.command}` : `${named}\n${input.command}`
  const fields = Object.entries(input ?? {}).map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`)
  return [named, ...fields].join("\n")
}

/** The files through which one agent's bridges talk to handoff. */
class Board {
  /** @param {string} agent */
  constructor(agent) {
    this.agent = agent
    this.handoff = findHandoff()
  }

  /** @param {string} kind @returns {string} */
  folder(kind) {
    return path.join(this.handoff.board, kind, this.agent)
  }

  /** A file that is there but cannot be read counts as empty. @param {string} kind @param {string} name */
  read(kind, name) {
    if (!this.handoff.board) return undefined
    const file = path.join(this.folder(kind), `${name}.json`)
    return fs.existsSync(file) ? (quietly(() => JSON.parse(fs.readFileSync(file, "utf8"))) ?? {}) : undefined
  }

  /** @param {string} kind @param {string} name @param {object} fields */
  write(kind, name, fields) {
    if (!this.handoff.board) return
    quietly(() => {
      const file = path.join(this.folder(kind), `${name}.json`)
      fs.mkdirSync(this.folder(kind), { recursive: true, mode: 0o700 })
      fs.writeFileSync(`${file}.draft`, JSON.stringify({ ...fields, version: 1 }), { mode: 0o600 })
      fs.renameSync(`${file}.draft`, file)
    })
  }
}

class Bridge extends Board {
  /** @param {string} agent @param {Host} host @param {Record<string, any>} [common]  Fields of every record. */
  constructor(agent, host, common = {}) {
    super(agent)
    this.host = host
    this.common = { pid: process.pid, birth: quietly(birth), run: process.env.HANDOFF_RUN, loaded: LOADED, ...common }
    /** @type {Map<string, Tracked>} */
    this.sessions = new Map()
    /** @type {Map<string, Promise<string | undefined>>} */
    this.primers = new Map()
    this.write("processes", String(process.pid), { pid: process.pid, birth: this.common.birth, bridge: SETUP.bridge })
    this.watchers = []
    if (!this.handoff.board) return
    this.timer = setInterval(() => this.tick(), 500)
    this.timer.unref?.()
    this.watchers = ["fences", "signals"].map((kind) =>
      quietly(() => {
        fs.mkdirSync(this.folder(kind), { recursive: true, mode: 0o700 })
        return fs.watch(this.folder(kind), { persistent: false }, () => this.tick()).on("error", () => {})
      }),
    )
  }

  close() {
    clearInterval(this.timer)
    for (const watcher of this.watchers) watcher?.close()
    for (const id of this.sessions.keys()) this.update(id, { closed: true, busy: false })
  }

  /** The session and those that started it. @param {string} id @returns {string[]} */
  lineage(id) {
    const parent = this.sessions.get(id)?.record.parent
    return parent ? [id, ...this.lineage(parent)] : [id]
  }

  /** @param {string} id @returns {{message: string, interrupt?: boolean, rehearsal?: boolean} | undefined} */
  fence(id) {
    const marker = this.lineage(id).map((each) => this.read("fences", each)).find(Boolean)
    return marker && { message: "This session was handed off. `handoff status` says where.", ...marker }
  }

  /**
   * A copy that was made after the handoff began would go on with the same work, so it is fenced too.
   * @param {string} id @param {string} origin @param {number} made  In seconds.
   */
  inherit(id, origin, made) {
    this.update(id, { origin: [origin, made] })
    const marker = this.read("fences", origin)
    if (!(made >= marker?.since) || this.read("fences", id)) return
    this.write("fences", id, { ...marker, origin })
    // handoff looks for copies only after it has freed their origin.
    if (!this.read("fences", origin)) fs.rmSync(path.join(this.folder("fences"), `${id}.json`), { force: true })
  }

  /** @param {string} kind @returns {string[]} */
  names(kind) {
    return (quietly(() => fs.readdirSync(this.folder(kind))) ?? []).filter((name) => name.endsWith(".json")).map((name) => name.slice(0, -5))
  }

  /** Live records of the session from other processes. @param {string} id @returns {Record<string, any>[]} */
  others(id) {
    const records = this.names("sessions").filter((name) => name.startsWith(`${id}@`)).map((name) => this.read("sessions", name))
    return records.filter((each) => each?.pid !== process.pid && !each?.closed && quietly(() => birth(each.pid) === each.birth))
  }

  /** On the workstation: a session that was resumed by hand while its pane still has it. @param {string} id */
  runsElsewhere(id) {
    const handoff = this.others(id).find(({ run }) => run && run !== process.env.HANDOFF_RUN)?.run
    return handoff && `This session is open in its pane. Go on there: \`handoff open ${handoff}\`.`
  }

  /**
   * Record a change. Callers record that they are busy before they look at the fence, and handoff sets the fence before
   * it looks at the record, so one of the two always sees the other.
   * @param {string} id @param {Record<string, any>} [fields] @param {(tracked: Tracked) => unknown} [change]
   */
  update(id, { busy, ...fields } = {}, change = undefined) {
    if (!this.sessions.has(id)) {
      this.sessions.set(id, { record: { session: id }, tools: new Map(), asks: new Map(), busy: false, changed: 0 })
    }
    const tracked = /** @type {Tracked} */ (this.sessions.get(id))
    const { record, tools, asks } = tracked
    Object.assign(record, fields)
    tracked.busy = busy ?? tracked.busy
    if (busy === false) {
      tools.clear()
      asks.clear()
      record.retry = undefined
    }
    change?.(tracked)
    let [activity, detail] = [tracked.busy ? "active" : "idle", ""]
    if (asks.size) [activity, detail] = ["waiting_input", [...asks.values()][0].text.slice(0, 300)]
    else if (tools.size) [activity, detail] = ["running_tool", [...tools.values()][0]]
    else if (record.retry) [activity, detail] = ["retrying", record.retry]
    tracked.changed = Date.now()
    if (activity !== record.activity || detail !== record.detail) record.since = tracked.changed / 1000
    const permissions = [...asks.values()].filter(({ reply }) => reply)
    const questions = Object.fromEntries(permissions.map((ask) => [(ask.id ??= randomBytes(3).toString("hex")), { text: ask.text }]))
    Object.assign(record, { activity, detail, questions, heard: tracked.changed / 1000 })
    this.write("sessions", `${id}@${process.pid}`, { ...this.common, ...record })
  }

  /** Streamed text is a sign of life, but not worth a write for each word. @param {string} id */
  heard(id) {
    const tracked = this.sessions.get(id)
    if (tracked && (tracked.record.retry || Date.now() - tracked.changed > 5000)) this.update(id, { retry: undefined })
  }

  /** Mark the session busy, unless it is fenced. @param {string} id @returns {string | undefined} Why it may not go on. */
  enter(id) {
    const busy = this.sessions.get(id)?.busy ?? false
    this.update(id, { busy: true, closed: false })
    const marker = this.fence(id)
    if (marker && !busy) this.update(id, { busy: false })
    return marker?.message
  }

  /**
   * @param {string} id @param {string} call @param {string} tool @param {any} input
   * @param {boolean} [waitsForSubagent]  Such a call ends when its subagent is stopped, so nobody waits for it.
   * @returns {Promise<string | undefined>} Why the call is refused.
   */
  async beforeTool(id, call, tool, input, waitsForSubagent = false) {
    if (!waitsForSubagent) this.toolBegins(id, call, tool, input)
    const refusal = await this.refusal(id, input)
    if (refusal) this.afterTool(id, call)
    return refusal
  }

  /** @param {string} id @param {string} call @param {string} tool @param {any} input */
  toolBegins(id, call, tool, input) {
    this.update(id, {}, ({ tools }) => tools.set(call, describe(tool, input)))
  }

  /** Why a call with this input may not run. @param {string} id @param {any} input @returns {Promise<string | undefined>} */
  async refusal(id, input) {
    const root = this.lineage(id).at(-1) ?? id
    const text = JSON.stringify(input ?? {})
    const moved = Object.keys(this.read("notes", root)?.moves ?? {}).some((old) => text.includes(JSON.stringify(old).slice(1, -1)))
    return (this.fence(id)?.message ?? (moved ? await this.ask({ ask: "paths", session: root, input }) : undefined)) || undefined
  }

  /** @param {string} id @param {string} call */
  afterTool(id, call) {
    if (this.sessions.get(id)?.tools.has(call)) this.update(id, {}, ({ tools }) => tools.delete(call))
  }

  /** @param {object} question @param {number} [timeout] @returns {Promise<any>} Undefined if handoff is slow or broken. */
  ask(question, timeout = ASK_MILLISECONDS) {
    return new Promise((resolve) => {
      const { script } = this.handoff
      const options = { timeout, killSignal: "SIGKILL", cwd: "/" }
      const child = script ? quietly(() => execFile(script, ["query"], options, (_, output) => resolve(quietly(() => JSON.parse(output))))) : undefined
      child?.stdin?.on("error", () => {}).end(JSON.stringify({ agent: this.agent, ...question }))
      setTimeout(resolve, child ? timeout : 0).unref?.()
    })
  }

  /** Asked for as the bridge loads, so that no request waits for it. @param {string} cwd */
  primer(cwd) {
    // On the workstation there is none by default, and the agent's start needs the CPU.
    if (process.env.HANDOFF_RUN && !process.env.HANDOFF_PRIMER) return undefined
    if (!this.primers.has(cwd)) this.primers.set(cwd, this.ask({ ask: "primer", cwd }, 10000))
    return this.primers.get(cwd)
  }

  /** For the system prompt of a session that is no subagent. @param {string} id @param {string} cwd @returns {Promise<string | undefined>} */
  async context(id, cwd) {
    const late = new Promise((resolve) => setTimeout(resolve, 200))
    return this.lineage(id).length > 1 ? undefined : (await Promise.race([this.primer(cwd), late])) || undefined
  }

  /** What the model has yet to be told of a move. It goes at the end of the conversation, once. @param {string} id @returns {string | undefined} */
  takeNote(id) {
    const note = this.read("notes", id)
    if (!note?.text || note.told) return
    this.write("notes", id, { ...note, told: true })
    return note.text
  }

  /** Say no to what an interrupted turn was asking. @param {string} id */
  withdraw(id) {
    for (const ask of this.sessions.get(id)?.asks.values() ?? []) ask.reply?.(false)
  }

  /** `/handoff`. @param {string} id @param {string} words @returns {Promise<{message: string, good: boolean}>} */
  async start(id, words) {
    const answer = await this.ask({ ask: "start", session: this.lineage(id).at(-1), words }, 30000)
    return answer ?? { message: "handoff did not answer. Run `handoff doctor` in a terminal.", good: false }
  }

  tick() {
    quietly(() => {
      for (const [id, tracked] of this.sessions) if (tracked.busy) this.stopIfFenced(id)
      for (const name of fs.readdirSync(this.folder("signals"))) if (name.endsWith(".json")) this.obey(name)
    })
  }

  /** Interrupting ends every running tool of the family, so it waits for them unless the user said not to. @param {string} id */
  stopIfFenced(id) {
    const marker = this.fence(id)
    if (!marker || marker.rehearsal) return
    const root = this.lineage(id).at(-1)
    const family = [...this.sessions].filter(([each]) => this.lineage(each).at(-1) === root).map(([, tracked]) => tracked)
    const running = family.some(({ tools, asks }) =>
      [...tools.keys()].some((call) => ![...asks.values()].some((ask) => (ask.call ?? call) === call)),
    )
    if (running && !marker.interrupt) return
    if (family.some(({ changed }) => Date.now() - changed < SETTLE_MILLISECONDS) && !marker.interrupt) {
      setTimeout(() => this.tick(), SETTLE_MILLISECONDS).unref?.()
    } else quietly(() => this.host.interrupt?.(id))
  }

  /** @param {string} name */
  obey(name) {
    const signal = this.read("signals", name.slice(0, -5))
    const tracked = this.sessions.get(signal?.session)
    const ask = [...(tracked?.asks.values() ?? [])].find(({ id }) => id && id === signal.question)
    if (!tracked || !(ask || signal.kind in this.host)) return
    fs.unlinkSync(path.join(this.folder("signals"), name))
    if (Date.now() / 1000 - signal.at > 60) return
    if (signal.kind === "toast") quietly(() => this.host.toast?.(signal.session, signal.message, signal.good))
    if (signal.kind === "answer") quietly(() => ask?.reply?.(signal.yes))
    if (signal.kind === "interrupt") quietly(() => this.host.interrupt?.(signal.session))
    if (signal.kind === "prompt") quietly(() => this.host.prompt?.(signal.session, signal.text))
    if (signal.kind === "export") quietly(() => this.host.export?.(signal))
  }
}

/**
 * In a process that handoff has started to try the bridge, report whether its throwaway session would be refused.
 * @param {string} agent @returns {boolean} Whether this is such a process.
 */
function answerTrial(agent) {
  const id = process.env.HANDOFF_TRIAL
  if (!id) return false
  const bridge = new Bridge(agent, {})
  if (bridge.fence(id)) bridge.write("signals", `${id}.refused`, { at: Date.now() / 1000 })
  bridge.close()
  return true
}

export { answerTrial, birth, Board, Bridge, fs, path, questionText, quietly }
