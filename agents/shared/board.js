// What every JavaScript bridge does: read fences, keep session records, and ask `handoff` about the rest.
// handoff/hooks/pipeline.py has the same rules for agents whose bridge is a command. tests/board-cases.json holds both to them.
//
// `handoff install` puts this text at the top of each bridge, with SETUP filled in, so that a bridge needs no other file.
// People sync these files between machines, so the text is the same everywhere, and finds this machine's folders as it loads.
import { execFile, execFileSync } from "node:child_process"
import { randomBytes } from "node:crypto"
import fs from "node:fs"
import os from "node:os"
import path from "node:path"

/** @type {{bridge?: string}} */
const SETUP = {}
const LOADED = Date.now() / 1000
const ASK_MILLISECONDS = 1500
// Lets a turn whose tool has just ended stop by itself, at its next request.
const SETTLE_MILLISECONDS = 150
// An older signal is dropped: whoever sent it has stopped waiting.
const SIGNAL_SECONDS = 60
// For a fence that is damaged, or has no message of its own.
const HANDED_OFF = "This session was handed off. `handoff status` says where."
// The arguments that say what a tool call acts on, the most telling first.
const SUBJECTS = ["command", "file_path", "filePath", "path", "description"]

/**
 * @typedef {object} Host  What only the agent's own API can do.
 * @property {(session: string, message: string, good: boolean) => unknown} [toast]
 * @property {(session: string) => unknown} [interrupt]
 * @property {(session: string, text: string) => unknown} [prompt]
 * @property {(request: {sessions: string[], folder: string}) => Promise<void>} [export]
 */

/**
 * @typedef {object} Ask  An open question to the user.
 * @property {string} text
 * @property {string} [call]  The tool call that waits for the answer.
 * @property {(yes: boolean) => unknown} [reply]  Answers it. Only a permission prompt has this.
 * @property {string} [id]  Our own id for a permission prompt, by which `handoff answer` names it.
 */

/**
 * @typedef {object} Tracked  What the bridge knows of one session.
 * @property {SessionRecord} record  What is written to the board.
 * @property {Map<string, string>} tools  The label of each running call, by its id.
 * @property {Map<string, Ask>} asks  By the agent's id for the question.
 * @property {boolean} busy  Whether a turn is under way.
 * @property {number} changed  When the record was last written, in milliseconds.
 */

/**
 * Return a token for this life of the pid, or undefined if it is not running. A zombie is not running.
 * handoff/system/birth.py makes the same token.
 * @param {number} [pid] @returns {string | undefined}
 */
function birth(pid = process.pid) {
  return quietly(() => {
    if (process.platform !== "linux") {
      const env = { PATH: "/bin:/usr/bin", LC_ALL: "C", TZ: "UTC" }
      const listed = execFileSync("ps", ["-o", "stat=,lstart=", "-p", String(pid)], { env, encoding: "utf8" }).trim()
      return listed.startsWith("Z") ? undefined : listed.slice(listed.indexOf(" ")).trim()
    }
    const stat = fs.readFileSync(`/proc/${pid}/stat`, "utf8")
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ")
    if (["Z", "X"].includes(fields[0])) return undefined
    const boot = fs.readFileSync("/proc/sys/kernel/random/boot_id", "utf8").slice(0, 8)
    return `${boot}:${fields[19]}`
  })
}

/** Return whether the process that wrote the record still runs. @param {SessionRecord} record */
function isAlive(record) {
  return Boolean(record.pid && record.birth) && birth(record.pid) === record.birth
}

/**
 * Run the action, and let no failure of ours reach the agent. A failure gives undefined, also in a promise.
 * @template T @param {() => T} action @returns {T | undefined}
 */
function quietly(action) {
  try {
    const result = action()
    return result instanceof Promise ? /** @type {T} */ (result.catch(() => undefined)) : result
  } catch {
    return undefined
  }
}

/** Wait until a file or folder has reached the disk. @param {string} name */
function syncToDisk(name) {
  const descriptor = fs.openSync(name, "r")
  try {
    fs.fsyncSync(descriptor)
  } finally {
    fs.closeSync(descriptor)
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
  // `install` makes this link if XDG_STATE_HOME has moved the board, since an agent may not have that variable.
  const usual = `${home}/.local/state/handoff/board`
  const link = quietly(() => fs.readlinkSync(`${usual}-moved`))
  const board = link ?? [...moved("XDG_STATE_HOME", "board"), usual].find((each) => fs.existsSync(each))
  return { script, board: board ?? (script && usual) }
}

/** Return a short label for a tool call. @param {string} tool @param {ToolInput | undefined} input @returns {string} */
function describe(tool, input) {
  const subject = SUBJECTS.map((name) => input?.[name]).find((value) => value && typeof value === "string")
  return subject ? `${tool}: ${subject}`.slice(0, 200) : tool
}

/**
 * Return the text of a permission prompt, with all that it asks for.
 * @param {string} action @param {string[]} resources @param {ToolInput | undefined} input  The arguments of its call.
 */
function questionText(action, resources, input) {
  const named = `${action}: ${resources.join(", ")}`
  if (typeof input?.command === "string") {
    return ["bash", "shell"].includes(action) ? `${action}: ${input.command}` : `${named}\n${input.command}`
  }
  const fields = Object.entries(input ?? {}).map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`)
  return [named, ...fields].join("\n")
}

/** Return what a session is doing. Of several running tools, the newest is named. @param {Tracked} tracked */
function activityOf({ record, tools, asks, busy }) {
  if (asks.size) return { activity: "waiting_input", detail: [...asks.values()][0].text.slice(0, 300) }
  if (tools.size) return { activity: "running_tool", detail: [...tools.values()].at(-1) }
  if (record.retry) return { activity: "retrying", detail: record.retry }
  return { activity: busy ? "active" : "idle", detail: "" }
}

/** Return whether a tool really runs in the session, and does not just wait for an answer. @param {Tracked} tracked */
function runsTool({ tools, asks }) {
  // A question that names no call may belong to any of them.
  const isWaiting = (/** @type {string} */ call) => [...asks.values()].some((ask) => (ask.call ?? call) === call)
  return [...tools.keys()].some((call) => !isWaiting(call))
}

/** The files through which one agent's bridges talk to handoff. */
class Board {
  /** @param {string} agent */
  constructor(agent) {
    this.agent = agent
    this.handoff = findHandoff()
  }

  /** Return this agent's folder for one kind of file. @param {string} kind @returns {string} */
  folder(kind) {
    if (!this.handoff.board) throw new Error("handoff is not installed")
    return path.join(this.handoff.board, kind, this.agent)
  }

  /** Return the path of one file. @param {string} kind @param {string} name @returns {string} */
  file(kind, name) {
    return path.join(this.folder(kind), `${name.replaceAll("/", "_")}.json`)
  }

  /** List the names of the files of one kind. @param {string} kind @returns {string[]} */
  names(kind) {
    const found = quietly(() => fs.readdirSync(this.folder(kind))) ?? []
    return found.filter((name) => name.endsWith(".json")).map((name) => name.slice(0, -".json".length))
  }

  /**
   * Return a file's fields, or undefined if there is no such file. A damaged file reads as empty, so it still fences.
   * @template {keyof BoardFiles} Kind @param {Kind} kind @param {string} name @returns {BoardFiles[Kind] | undefined}
   */
  read(kind, name) {
    const file = quietly(() => this.file(kind, name))
    if (!file || !fs.existsSync(file)) return undefined
    const fields = quietly(() => JSON.parse(fs.readFileSync(file, "utf8")))
    return fields && typeof fields === "object" ? fields : {}
  }

  /**
   * Replace a file in one step.
   * @param {string} kind @param {string} name @param {object} fields @param {boolean} [durable]  Wait for the disk.
   */
  write(kind, name, fields, durable = false) {
    quietly(() => {
      const file = this.file(kind, name)
      const draft = `${file}.${randomBytes(4).toString("hex")}.draft`
      fs.mkdirSync(this.folder(kind), { recursive: true, mode: 0o700 })
      fs.writeFileSync(draft, JSON.stringify({ ...fields, version: 1 }), { mode: 0o600 })
      if (durable) quietly(() => syncToDisk(draft))
      fs.renameSync(draft, file)
      if (durable) syncToDisk(this.folder(kind))
    })
  }

  /** Delete a file, if it is there. @param {string} kind @param {string} name */
  remove(kind, name) {
    fs.rmSync(this.file(kind, name), { force: true })
  }
}

/** Reports what one process's sessions are doing, stops those that are fenced, and obeys handoff's signals. */
class Bridge extends Board {
  /** @param {string} agent @param {Host} host @param {SessionRecord} [common]  Fields of every record. */
  constructor(agent, host, common = {}) {
    super(agent)
    this.host = host
    this.settleMilliseconds = SETTLE_MILLISECONDS
    /** @type {SessionRecord} */
    this.common = { pid: process.pid, birth: birth(), run: process.env.HANDOFF_RUN, loaded: LOADED, ...common }
    /** @type {Map<string, Tracked>} */
    this.sessions = new Map()
    /** @type {Map<string, Promise<string | undefined>>} By folder. */
    this.primers = new Map()
    /** @type {(fs.FSWatcher | undefined)[]} */
    this.watchers = []
    this.write("processes", String(process.pid), { pid: process.pid, birth: this.common.birth, bridge: SETUP.bridge })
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

  /** Stop watching the board, and record every session as closed. */
  close() {
    clearInterval(this.timer)
    for (const watcher of this.watchers) watcher?.close()
    for (const id of this.sessions.keys()) this.update(id, { closed: true, busy: false })
  }

  /** List the session and those that started it, the nearest first. @param {string} id @returns {string[]} */
  lineage(id) {
    const parent = this.sessions.get(id)?.record.parent
    return parent ? [id, ...this.lineage(parent)] : [id]
  }

  /** Return the top-level session: the one that started this subagent, or else itself. @param {string} id */
  root(id) {
    return this.lineage(id).at(-1) ?? id
  }

  /** Return the fence on the session, or on one that started it. @param {string} id @returns {Fence | undefined} */
  fence(id) {
    const fence = this.lineage(id).map((each) => this.read("fences", each)).find(Boolean)
    return fence && { ...fence, message: fence.message || HANDED_OFF }
  }

  /**
   * Record that a session is a copy of another, and fence it if it was made after that one's handoff began.
   * Such a copy would go on with the same work.
   * @param {string} id @param {string} origin @param {number} made  In seconds since 1970.
   */
  inherit(id, origin, made) {
    this.update(id, { origin: [origin, made] })
    const fence = this.read("fences", origin)
    if (!(made >= (fence?.since ?? Infinity)) || this.read("fences", id)) return
    this.write("fences", id, { ...fence, origin }, true)
    // handoff frees the origin first and its copies second, so it may have missed this one.
    if (!this.read("fences", origin)) this.remove("fences", id)
  }

  /** List the records of other running processes that have the session open. @param {string} id @returns {SessionRecord[]} */
  others(id) {
    const names = this.names("sessions").filter((name) => name.startsWith(`${id}@`))
    const records = names.map((name) => this.read("sessions", name) ?? {})
    return records.filter((record) => record.pid !== process.pid && !record.closed && isAlive(record))
  }

  /** Return the refusal for a session that was resumed by hand while a handoff's pane still has it. @param {string} id */
  runsElsewhere(id) {
    const handoff = this.others(id).find(({ run }) => run && run !== process.env.HANDOFF_RUN)?.run
    return handoff && `This session is open in its pane. Go on there: \`handoff open ${handoff}\`.`
  }

  /**
   * Record a change to a session. Callers record that they are busy before they read the fence, and handoff sets the
   * fence before it reads the record, so one of the two always sees the other.
   * @param {string} id @param {SessionRecord & {busy?: boolean}} [fields] @param {(tracked: Tracked) => unknown} [change]
   */
  update(id, { busy, ...fields } = {}, change = undefined) {
    /** @type {Tracked} */
    const tracked = this.sessions.get(id) ?? { record: { session: id }, tools: new Map(), asks: new Map(), busy: false, changed: 0 }
    this.sessions.set(id, tracked)
    const { record, tools, asks } = tracked
    Object.assign(record, fields)
    tracked.busy = busy ?? tracked.busy
    if (busy === false) {
      tools.clear()
      asks.clear()
      record.retry = undefined
    }
    change?.(tracked)
    tracked.changed = Date.now()
    const { activity, detail } = activityOf(tracked)
    if (activity !== record.activity || detail !== record.detail) record.since = tracked.changed / 1000
    const permissions = [...asks.values()].filter(({ reply }) => reply)
    for (const ask of permissions) ask.id ??= randomBytes(3).toString("hex")
    const questions = Object.fromEntries(permissions.map((ask) => [ask.id, { text: ask.text }]))
    Object.assign(record, { activity, detail, questions, heard: tracked.changed / 1000 })
    this.write("sessions", `${id}@${process.pid}`, { ...this.common, ...record })
  }

  /** Record that the model is streaming text. That is not worth a write for each word. @param {string} id */
  heard(id) {
    const tracked = this.sessions.get(id)
    if (tracked && (tracked.record.retry || Date.now() - tracked.changed > 5000)) this.update(id, { retry: undefined })
  }

  /** Mark the session busy, unless it is fenced. @param {string} id @returns {string | undefined} Why it may not go on. */
  enter(id) {
    const wasBusy = this.sessions.get(id)?.busy ?? false
    this.update(id, { busy: true, closed: false })
    const fence = this.fence(id)
    if (fence && !wasBusy) this.update(id, { busy: false })
    return fence?.message
  }

  /**
   * Record a tool call as running, unless it is refused.
   * @param {string} id @param {string} call @param {string} tool @param {ToolInput} input
   * @param {boolean} [waitsForSubagent]  Such a call ends when its subagent is stopped, so nobody waits for it.
   * @returns {Promise<string | undefined>} Why the call is refused.
   */
  async beforeTool(id, call, tool, input, waitsForSubagent = false) {
    if (!waitsForSubagent) this.toolBegins(id, call, tool, input)
    const refusal = await this.refusal(id, input)
    if (refusal) this.afterTool(id, call)
    return refusal
  }

  /** Record a tool call as running. @param {string} id @param {string} call @param {string} tool @param {ToolInput} input */
  toolBegins(id, call, tool, input) {
    this.update(id, {}, ({ tools }) => tools.set(call, describe(tool, input)))
  }

  /**
   * Return why a call may not run: the session is fenced, or the call names a path from before a move.
   * @param {string} id @param {ToolInput} input @returns {Promise<string | undefined>}
   */
  async refusal(id, input) {
    const fence = this.fence(id)
    if (fence) return fence.message
    const text = JSON.stringify(input ?? {})
    const oldPaths = Object.keys(this.read("notes", this.root(id))?.moves ?? {})
    // Asking starts a process, so most calls are passed here.
    if (!oldPaths.some((old) => text.includes(JSON.stringify(old).slice(1, -1)))) return undefined
    return (await this.ask("paths", { session: this.root(id), input })) || undefined
  }

  /** Record that a tool call has ended. @param {string} id @param {string} call */
  afterTool(id, call) {
    if (this.sessions.get(id)?.tools.has(call)) this.update(id, {}, ({ tools }) => tools.delete(call))
  }

  /**
   * Ask handoff a question. The reply is undefined if handoff is slow or broken.
   * @template {keyof Replies} Name
   * @param {Name} name @param {object} fields @param {number} [timeout] @returns {Promise<Replies[Name] | undefined>}
   */
  ask(name, fields, timeout = ASK_MILLISECONDS) {
    return new Promise((resolve) => {
      const { script } = this.handoff
      if (!script) return resolve(undefined)
      const child = quietly(() =>
        execFile(script, ["query"], { timeout, killSignal: "SIGKILL", cwd: "/" }, (_, output) => resolve(quietly(() => JSON.parse(output)))),
      )
      child?.stdin?.on("error", () => {}).end(JSON.stringify({ agent: this.agent, ask: name, ...fields }))
      setTimeout(() => resolve(undefined), child ? timeout : 0).unref?.()
    })
  }

  /** Return whether a shell command is one of handoff's own that needs no permission. @param {unknown} command */
  async isHarmless(command) {
    return typeof command === "string" && command.includes("handoff") && Boolean(await this.ask("approval", { command }))
  }

  /**
   * Return the primer: what the model is told about handing off. Call it as the bridge loads, so that no request waits.
   * @param {string} cwd
   */
  primer(cwd) {
    // On the workstation there is none by default, and the agent's start needs the CPU.
    if (process.env.HANDOFF_RUN && !process.env.HANDOFF_PRIMER) return undefined
    if (!this.primers.has(cwd)) this.primers.set(cwd, this.ask("primer", { cwd }, 10000))
    return this.primers.get(cwd)
  }

  /**
   * Return the text to add to the system prompt: the primer if it is ready, and nothing for a subagent.
   * @param {string} id @param {string} cwd @returns {Promise<string | undefined>}
   */
  async context(id, cwd) {
    if (this.root(id) !== id) return undefined
    const late = new Promise((resolve) => setTimeout(resolve, 200))
    return (await Promise.race([this.primer(cwd), late])) || undefined
  }

  /**
   * Return what the model has yet to be told of a move, and mark it as told. It goes at the end of the conversation.
   * Work that came back beside a checkout has a second note, for a session that is resumed in that checkout.
   * @param {string} id @returns {string | undefined}
   */
  takeNote(id) {
    let note = this.read("notes", id)
    const cwd = this.sessions.get(id)?.record.cwd ?? ""
    const folder = cwd && (quietly(() => fs.realpathSync(cwd)) ?? cwd)
    if (note?.merged?.roots?.some((root) => `${folder}/`.startsWith(`${root}/`))) note = { at: note.at, ...note.merged }
    if (!note?.text || note.told) return undefined
    this.write("notes", id, { ...note, told: true })
    return note.text
  }

  /** Say no to what an interrupted turn was asking. @param {string} id */
  withdraw(id) {
    for (const ask of this.sessions.get(id)?.asks.values() ?? []) ask.reply?.(false)
  }

  /** Run `/handoff`, and return what to tell the user. @param {string} id @param {string} words */
  async start(id, words) {
    const answer = await this.ask("start", { session: this.root(id), words }, 30000)
    return answer ?? { message: "handoff did not answer. Run `handoff doctor` in a terminal.", good: false }
  }

  /** Act on the fences and signals that are on the board now. */
  tick() {
    quietly(() => {
      for (const [id, tracked] of this.sessions) if (tracked.busy) this.stopIfFenced(id)
      for (const name of this.names("signals")) this.obey(name)
    })
  }

  /**
   * Interrupt the turn of a fenced session. That ends every running tool of the session and its subagents, so this
   * waits for them, unless the user said not to.
   * @param {string} id
   */
  stopIfFenced(id) {
    const fence = this.fence(id)
    if (!fence || fence.rehearsal) return
    if (!fence.interrupt) {
      const family = [...this.sessions].filter(([each]) => this.root(each) === this.root(id)).map(([, tracked]) => tracked)
      if (family.some(runsTool)) return
      if (family.some(({ changed }) => Date.now() - changed < this.settleMilliseconds)) {
        setTimeout(() => this.tick(), SETTLE_MILLISECONDS).unref?.()
        return
      }
    }
    quietly(() => this.host.interrupt?.(id))
  }

  /** Take a signal off the board and carry it out, if it is for a session of ours and we can. @param {string} name */
  obey(name) {
    const signal = this.read("signals", name)
    if (!signal?.kind) return
    const tracked = this.sessions.get(signal.session)
    if (!tracked) return
    const ask = signal.kind === "answer" ? [...tracked.asks.values()].find(({ id }) => id && id === signal.question) : undefined
    if (!ask && !(signal.kind in this.host)) return
    // This throws if another process has taken the signal first.
    fs.unlinkSync(this.file("signals", name))
    if (Date.now() / 1000 - signal.at > SIGNAL_SECONDS) return
    if (signal.kind === "toast") quietly(() => this.host.toast?.(signal.session, signal.message, Boolean(signal.good)))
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
