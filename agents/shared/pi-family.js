// What the bridges of Pi and OMP share: answering the agent's dialogs, and reading its command line and session files.
// No event lets an extension answer a dialog, so the functions that show them are wrapped.
import { Bridge, path, quietly } from "./board.js"

/**
 * Return the answers with which a dialog says yes and no for this once. A list of choices may have neither.
 * @param {string | string[]} body  The text of a confirmation, or the choices of a list.
 */
function yesAndNo(body) {
  if (!Array.isArray(body)) return { yes: true, no: false }
  return {
    yes: body.find((choice) => /^(yes|allow|approve)( once)?$/i.test(choice)),
    no: body.find((choice) => /^(no|deny|block)$/i.test(choice)),
  }
}

/**
 * Record each dialog that opens during a turn as a question, and let handoff answer it.
 * @param {Pi.Ui} ui @param {Bridge} bridge @param {() => string} id  Gives the session that the UI shows.
 * @param {(title: string) => {text?: string, call?: string, harmless?: Promise<boolean>}} [about]  What more is known of a question.
 */
function watchQuestions(ui, bridge, id, about = () => ({})) {
  for (const name of /** @type {const} */ (["confirm", "select"])) {
    /** @type {Pi.Dialog} OMP hands out a proxy, whose methods would call ours again. */
    const own = Object.getOwnPropertyDescriptor(ui, name)?.value ?? ui[name]
    const show = own.original ?? own.bind(ui)
    /** @type {Pi.Dialog} */
    const watched = async (title, body, options) => {
      if (!quietly(() => bridge.sessions.get(id())?.busy)) return show(title, body, options)
      const { yes, no } = yesAndNo(body)
      const { text = name === "confirm" ? `${title}\n${body}` : title, call, harmless } = about(title)
      if (yes && quietly(() => bridge.fence(id()))) return no
      if (yes && (await harmless)) return yes
      const closing = new AbortController()
      const key = String(Math.random())
      const session = id()
      const reply = (/** @type {boolean} */ given) => closing.abort({ chosen: given ? yes : no })
      bridge.update(session, {}, ({ asks }) => asks.set(key, { text, call, reply: yes ? reply : undefined }))
      try {
        const signals = options?.signal ? [closing.signal, options.signal] : [closing.signal]
        const chosen = await show(title, body, { ...options, signal: AbortSignal.any(signals) })
        return closing.signal.aborted ? closing.signal.reason.chosen : chosen
      } finally {
        quietly(() => bridge.update(session, {}, ({ asks }) => asks.delete(key)))
      }
    }
    ui[name] = Object.assign(watched, { original: show })
  }
}

/** Return the agent's command line, without any API key. @returns {string[]} */
function commandLine() {
  return process.argv.filter((word, at, all) => !word.startsWith("--api-key") && all[at - 1] !== "--api-key")
}

/** Return the id of the session that a file named TIME_ID.jsonl holds. @param {string} file */
function sessionOfFile(file) {
  const name = path.basename(file, ".jsonl")
  return name.slice(name.lastIndexOf("_") + 1)
}

export { commandLine, sessionOfFile, watchQuestions }
